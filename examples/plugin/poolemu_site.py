import poolemu


class Reboot(poolemu.Fault, name="reboot"):
    """A host loses power and comes straight back."""

    host: str

    def inject(self, pool):
        pool.host(self.host).crash()
        pool.host(self.host).boot()
        self.took_effect(f"{self.host} was rebooted")


class NoLostRun(poolemu.Property, name="no-lost-run"):
    """No job loses its run to a failed reconnect."""

    def on_event(self, event: poolemu.JobEvent):
        self.check(event.code != 24, "its run was lost", jobs=[event.job])
