#!/bin/sh
export LAW_HOME="$PWD/.law" LAW_CONFIG_FILE="$PWD/law.cfg" PYTHONPATH="$PWD"
exec law run tasks.Greet --workflow htcondor --local-scheduler --poll-interval 2s
