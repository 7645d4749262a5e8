#!/bin/sh
# The job shares this folder with the workflow, and is tried again once if it fails.
exec snakemake --executor htcondor --jobs 1 --retries 1 --seconds-between-status-checks 1 --latency-wait 2 \
    --default-resources getenv=True "request_memory='1GB'"
