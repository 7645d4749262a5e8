#!/bin/sh
# Runs the DAG, and succeeds only if DAGMan does.
condor_submit_dag flow.dag && condor_wait flow.dag.dagman.log && grep -q 'return value 0' flow.dag.dagman.log
