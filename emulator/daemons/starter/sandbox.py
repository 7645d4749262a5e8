"""A job's scratch directory on the execute host, and the files that come into it and leave it."""

import posixpath

from ...classads.ads import Ad
from ...codes import Hold
from ...jobs import checkpoints, transfer
from ...messages.claims import InputFiles, JobInfo, Reason
from ...world.files import ROOT, Content
from ...world.host import Host
from ...world.programs import NULL


class Sandbox:
    def __init__(self, host: Host, ad: Ad, info: JobInfo, uid: int, sides: tuple[str, str]) -> None:
        """`sides` has the names of the submit host and the slot, for the text of a failed transfer."""
        self._host, self._files, self._ad, self._sides = host, host.files, ad, sides
        self._job = host.names.job_name(ad)
        self.uid = self._transfer_uid = uid
        should = str(ad.get("ShouldTransferFiles", "NO")).upper()
        shares_files = info.filesystem_domain.lower() == host.filesystem_domain.lower()
        self.transfers = should == "YES" or (should == "IF_NEEDED" and not shares_files)
        self._folder = f"{host.execute_dir}/dir_{host.serial()}"
        self.scratch = f"{self._folder}/scratch"
        self.cwd: str = self.scratch if self.transfers else ad["Iwd"]
        self._inputs: transfer.Bundle = {}
        self._spooled: tuple[str, ...] = ()  # the inputs that came from a checkpoint

    def create(self) -> Reason | None:
        """Make the scratch directory. Return the reason if that fails."""
        try:
            self._files.mkdir(self._folder, ROOT)
            self._files.mkdir(self.scratch, ROOT, 0o700, self.uid)
        except OSError as error:
            self.record_error(self._folder, error)
            text = f"Failed to create the scratch directory {self._folder}: {error.strerror}"
            return Reason(text, Hold.ScratchDirError)
        try:
            self._files.enter(self.scratch, self.uid)
        except OSError:
            # The starter works from inside the directory, where the modes of those above do not matter.
            self._transfer_uid = ROOT
        return None

    def record_error(self, path: str, error: OSError) -> None:
        transfer.record_error(self._host, self._job, path, error)

    def _failure(self, failures: transfer.Failures, output: bool) -> Reason | None:
        if failures:
            self.record_error(failures[0].filename, failures[0])
        return transfer.failure(failures, output, output, *self._sides)

    def remove(self) -> None:
        self._files.remove(self._folder)

    def disk_kib(self) -> int:
        return transfer.size_of(self._inputs) // 1024 + 1

    def take_input(self, message: InputFiles) -> Reason | None:
        """Write the job's input files. Return the reason if either side of the transfer failed."""
        self._inputs, self._spooled = message.files, message.spooled
        name = posixpath.basename(self._ad["Cmd"])
        if self._ad.get("TransferExecutable") is not False and (program := self._inputs.get(name)):
            self._inputs[name] = Content(program.data, program.size, 0o755)
        failures = transfer.unpack(self._files, self._inputs, self.scratch, self._transfer_uid, {})
        return message.failure or self._failure(failures, output=False)

    def executable(self) -> str:
        ad = self._ad
        if self.transfers and ad.get("TransferExecutable") is not False:
            return f"{self.scratch}/{posixpath.basename(ad['Cmd'])}"
        return posixpath.join(self.cwd, str(ad["Cmd"]))

    def stream(self, name: str) -> str:
        """Return the path on this host of the job's In, Out or Err."""
        ad = self._ad
        if self.transfers and transfer.travels(ad, name):
            return f"{self.scratch}/{transfer.sandbox_name(ad, name)}"
        return posixpath.join(self.cwd, str(ad.get(name, NULL)))

    def open_streams(self) -> Reason | None:
        """Open the standard streams that lie outside the sandbox. Return the reason if one cannot be."""
        for name, role in ("In", "input"), ("Out", "output"), ("Err", "error"):
            if (path := self.stream(name)) == NULL or path.startswith(self.scratch):
                continue
            try:
                if role == "input":
                    self._files.size(path, self.uid)
                elif checkpoints.appends_output(self._ad):
                    self._files.touch(path, self.uid)
                else:
                    self._files.write(path, Content(), self.uid)
            except OSError as error:
                self.record_error(path, error)
                text = f"Failed to open '{path}' as standard {role}: {error.strerror} (errno {error.errno})"
                code = Hold.UnableToOpenInput if role == "input" else Hold.UnableToOpenOutput
                return Reason(text, code, error.errno or 0)
        return None

    def output(self, status: int | None) -> tuple[transfer.Bundle, Reason | None]:
        """Return the program's output, and the reason if some is unreadable.

        `status` is how the program ended, or None if the job will run again and the files are for the spool.
        """
        ad, final = self._ad, status is not None
        failed = final and status != ad.get("JobSuccessExitCode", status)
        # The last transfer also returns what an earlier run made, though this run has not changed it.
        unchanged = {
            name: file for name, file in self._inputs.items() if not (final and name in self._spooled)
        }
        return self._pack(None if failed else "TransferOutput", unchanged)

    def checkpoint(self) -> tuple[transfer.Bundle, Reason | None]:
        """Return the files of transfer_checkpoint_files or else the output, as `output` does."""
        listing = "TransferCheckpoint" if "TransferCheckpoint" in self._ad else "TransferOutput"
        return self._pack(listing, self._inputs)

    def _pack(self, listing: str | None, inputs: transfer.Bundle) -> tuple[transfer.Bundle, Reason | None]:
        try:
            files, failures = transfer.pack_output(
                self._files, self._ad, self.scratch, self._transfer_uid, inputs, listing
            )
        except OSError as error:
            files, failures = {}, [error]
        return files, self._failure(failures, output=True)
