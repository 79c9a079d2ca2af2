#!/bin/sh
# Fill every image under SCANS with the mask of the same name under MASKS, and mirror the directory tree in OUTPUT.
# A second run resumes an interrupted one. Further arguments are passed to `inpaint fill`.
set -eu

if [ "$#" -lt 3 ]; then
    echo "usage: $0 SCANS MASKS OUTPUT [options of inpaint fill]" >&2
    exit 2
fi
scan_directory=$1
mask_directory=$2
output_directory=$3
shift 3

mkdir -p -- "$output_directory"
inpaint fill --mask "$mask_directory" -o "$output_directory/" --recursive --skip-existing --json "$@" \
    -- "$scan_directory" >"$output_directory/report.jsonl"
