"""A law workflow with one branch, which adds a line to ran.txt each time that it runs."""

import time
from pathlib import Path

import law

law.contrib.load("htcondor")
HERE = Path(__file__).resolve().parent


class Greet(law.htcondor.HTCondorWorkflow, law.LocalWorkflow):
    def create_branch_map(self):
        return {0: "hello"}

    def output(self):
        return law.LocalFileTarget(str(HERE / f"greeting{self.branch}.txt"))

    def run(self):
        with (HERE / "ran.txt").open("a") as ran:
            ran.write(f"branch {self.branch}\n")
        time.sleep(5)
        self.output().dump(self.branch_data, formatter="text")

    def htcondor_output_directory(self):
        return law.LocalDirectoryTarget(str(HERE / "submitted"))

    def htcondor_use_local_scheduler(self):
        return True

    def htcondor_job_config(self, config, job_num, branches):
        config.custom_content += [("getenv", "true"), ("request_memory", "1024")]
        return config
