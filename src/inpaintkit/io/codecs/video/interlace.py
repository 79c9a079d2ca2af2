"""The field order of interlaced frames.

PyAV can neither read nor set the field order of a frame, so FFmpeg's filters do both. A field order is named as in
those filters: "tff" for top field first, and "bff" for bottom field first.
"""

from typing import Any

from av.filter import Graph

# The codes are the values of AVFieldOrder in a stream header, interpreted as FFmpeg writes them.
FIELD_ORDER_NAMES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}
FIELD_ORDER_CODES = {"tff": 2, "bff": 3}


def detect_field_order(av_frame: Any, codec_context: Any) -> str | None:
    """Return "tff" or "bff", or None for progressive video.

    Some sources, such as DV, declare the order only in `av_frame`, and some only in the header, `codec_context`.
    """
    if not av_frame.interlaced_frame:
        return FIELD_ORDER_NAMES.get(codec_context.field_order)
    selected_frame = _apply_filters(av_frame, [("select", "eq(interlace_type,TOPFIRST)")])
    return "tff" if selected_frame else "bff"


def convert_to_interlaced(av_frame: Any, field_order: str, format_name: str) -> Any:
    """Return `av_frame` in the pixel format `format_name`, flagged as interlaced, without mixing its fields' chroma.

    `field_order` applies only if the frame is not flagged yet.
    """
    filters = []
    if not av_frame.interlaced_frame:
        filters.append(("setfield", field_order))
    if av_frame.format.name != format_name:
        filters += [("scale", "interl=1"), ("format", format_name)]
    return _apply_filters(av_frame, filters) if filters else av_frame


def _apply_filters(av_frame: Any, filters: list[tuple[str, str]]) -> Any:
    """Pass `av_frame` through `filters`, which are names with their arguments. Return None if one drops the frame."""
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        f"video_size={av_frame.width}x{av_frame.height}:pix_fmt={av_frame.format.name}:time_base=1"
        f":colorspace={int(av_frame.colorspace)}:range={int(av_frame.color_range)}",
    )
    filter_nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *filter_nodes, graph.add("buffersink")).configure()
    graph.push(av_frame)
    try:
        return graph.pull()
    except BlockingIOError:
        return None
