"""Array operations that do not depend on the data model."""
