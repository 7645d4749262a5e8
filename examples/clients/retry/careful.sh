#!/bin/sh
# After a failed condor_submit, looks for the job before it tries again.
mine='JobBatchName == "greeting"'
until condor_submit job.sub; do
    # The queue comes first, since a job moves from there to the history. A failed query is no answer.
    until found=$(condor_q -constraint "$mine" -af ClusterId &&
                  condor_history -constraint "$mine" -af ClusterId); do sleep 1; done
    [ -n "$found" ] && break
done
condor_wait job.log && grep -q 'return value 0' job.log
