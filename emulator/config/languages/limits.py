"""How much input is accepted. Each limit is well above what sites use, and keeps a refusal quick."""

MAX_FILE_BYTES = 4 * 2**20  # a config or submit file, with all that it includes
MAX_DOCUMENT_BYTES = 128 * 2**20  # a scenario, a trace or a saved condor_status
MAX_INCLUDE_DEPTH = 20  # as in HTCondor
MAX_DIRECTIVES = 300  # `use` and `include` lines; for each, all that comes before it is read again
MAX_JOBS = 1_000_000  # of one condor_submit
MAX_UNLIKE_JOBS = 200_000  # of one condor_submit, that have to be expanded one by one
MAX_HOSTS = 20_000
MAX_CPUS = 4096  # of one host, and as many GPUs
