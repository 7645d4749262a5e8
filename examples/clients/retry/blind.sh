#!/bin/sh
# Takes a failed condor_submit to mean that nothing was queued.
until condor_submit job.sub; do sleep 1; done
condor_wait job.log
