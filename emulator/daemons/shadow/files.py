"""The job's files on the submit host, which the shadow reads and writes as the job's owner."""

from ... import codes, journal
from ...codes import Hold
from ...jobs import checkpoints, transfer
from ...messages.claims import InputFiles, OutputFiles, OutputReceived, Reason
from ...world.process import Process
from .run import RunAccounts


class FileServer:
    def __init__(self, shadow: Process, run: RunAccounts) -> None:
        self._shadow, self._host, self._run = shadow, shadow.host, run
        self.transfer_key = f"{shadow.label}#{run.ad['NumShadowStarts']}"
        self.uid = -1
        self.returned_at: int | None = None  # when files last came from the starter

    def become_owner(self) -> Reason | None:
        """Check the owner's account, the job's folder and its user log. Return the reason for a hold."""
        ad, host = self._run.ad, self._host
        if ad["Owner"] not in host.users:
            host.journal.add(journal.AccountMissing(self._shadow.now, host.name, ad["Owner"], self._run.job))
            text = f"Failed to access the account of user {ad['Owner']}"
            return Reason(text, Hold.FailedToAccessUserAccount)
        self.uid = host.users[ad["Owner"]]
        try:
            host.files.enter(ad["Iwd"], self.uid)
        except OSError as error:
            transfer.record_error(host, self._run.job, ad["Iwd"], error)
            text = f"Cannot access initial working directory {ad['Iwd']}: {error.strerror}"
            return Reason(text, Hold.IwdError, error.errno or 0)
        try:
            if "UserLog" in ad:
                host.files.touch(ad["UserLog"], self.uid)
        except OSError as error:
            transfer.record_error(host, self._run.job, ad["UserLog"], error)
            return Reason(f"Failed to initialize user log to {ad['UserLog']}", Hold.UnableToInitUserLog)
        return None

    def _failure(self, failures: transfer.Failures, output: bool) -> Reason | None:
        if failures:
            transfer.record_error(self._host, self._run.job, failures[0].filename, failures[0])
        return transfer.failure(failures, output, not output, self._host.name, self._run.slot)

    def input(self) -> InputFiles:
        run = self._run
        run.log(codes.FILE_TRANSFER, text="Started transferring input files", address=run.ad["StartdIpAddr"])
        files, failures = transfer.pack_input(self._host.files, run.ad, self.uid)
        run.log(codes.FILE_TRANSFER, text="Finished transferring input files")
        if failure := self._failure(failures, output=False):
            return InputFiles({}, failure)
        spooled = checkpoints.stored(self._host, run.ad)
        files |= spooled
        run.transferred(received=transfer.size_of(files))
        return InputFiles(files, spooled=tuple(spooled))

    def take_output(self, message: OutputFiles) -> OutputReceived:
        run, host = self._run, self._host
        if message.transfer_key != self.transfer_key:
            text = f"Transfer output files failure at access point {host.name}: transkey is invalid"
            self._shadow.note(text, run.job)
            return OutputReceived(Reason(text, Hold.TransferOutputError, codes.TRY_AGAIN_SUBCODE))
        run.log(codes.FILE_TRANSFER, text="Started transferring output files")
        if message.to_spool:
            failures = [] if message.failure else self._commit(message.files)
        else:
            remaps = transfer.output_remaps(run.ad)
            failures = transfer.unpack(host.files, message.files, run.ad["Iwd"], self.uid, remaps)
            if "StageInFinish" in run.ad:
                tops = {name.partition("/")[0] for name in message.files} - set(transfer.STREAMS.values())
                run.set(SpooledOutputFiles=",".join(sorted(tops)))
        self.returned_at = host.time()
        if not failures:
            run.transferred(sent=transfer.size_of(message.files))
        run.log(codes.FILE_TRANSFER, text="Finished transferring output files")
        return OutputReceived(self._failure(failures, output=True))

    def _commit(self, files: transfer.Bundle) -> transfer.Failures:
        host, run = self._host, self._run
        try:
            checkpoints.commit(host, run.ad, files)
        except OSError as error:
            return [error]
        node = host.names.find(run.slot.partition("@")[2]).name
        host.journal.add(journal.CheckpointCommitted(self._shadow.now, node, run.job, list(files)))
        return []
