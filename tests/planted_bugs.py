"""One-line bugs for the daemons, each with the property that it breaks and a small pool that shows it."""

import gc
import importlib
import inspect
import types

from small_pools import fault, jobs, play
from watching import QUICK, STATIC, admin, configure

from poolemu.properties.scenarios.scenario import Run

STUBBORN = {"seconds": 200, "ignores_sigterm": True}
TWO_SLOTS = [{"cpus": 2, "settings": STATIC | {"NUM_SLOTS_TYPE_1": "2"}}]
WANTED = {"WANTED": "False", "STARTD_ATTRS": "Wanted", "START": "!Wanted"}
LONG = {"seconds": 900}
DEFRAG = {"DAEMON_LIST": "MASTER, DEFRAG", "DEFRAG_INTERVAL": "45", "DEFRAG_DRAINING_MACHINES_PER_HOUR": "80"}
ONE_SLOW_DRAIN = {"DEFRAG_MAX_CONCURRENT_DRAINING": "1", "MAXJOBRETIREMENTTIME": "900"}
KEPT = jobs(keep_claim_idle="200", job_lease_duration="30")
SAVES = jobs(when_to_transfer_output="ON_EXIT_OR_EVICT", should_transfer_files="YES")
DRAIN = "condor_drain node1.example.org"
BOB = Run(30, "condor_submit job.sub", user="bob")


def pool(*steps, settings=None, **more):
    more |= {"until": 260, "also_properties": ("step-by-step",)}
    return lambda: play(*steps, settings=QUICK | (settings or {}), **more)


# The property, the module under `emulator`, its text, the bug, and a pool that shows it.
BUGS = [
    ("exit-status-true", "daemons.shadow.run", "abs(status)", "0", pool(program={"exit_code": 3})),
    ("exit-policy-obeyed", "jobs.policy", '"OnExitRemove", True', '"OnExitRemoves", True',
     pool(job=jobs(max_retries="1"), program={"exit_code": 3})),
    ("output-returned", "daemons.starter.daemon", 'sandbox.stream("Err")', '"/dev/null"',
     pool(job=jobs(error="err"), program={"stderr": "oops"})),
    ("stopped-in-time", "daemons.schedd.shadows", 'self.shadow.signal("kill", Reason(', '("kill", Reason(',
     pool(Run(30, "condor_rm 1"))),
    ("grace-given", "daemons.startd.slot", "after(self.policy.max_vacate_s(job),", "after(1,",
     pool(admin(30, "condor_vacate"), program=STUBBORN)),
    ("no-needless-eviction", "daemons.shadow.link", "MISSED_UPDATES * seconds", "MISSED_UPDATES", pool()),
    ("no-orphan-run", "daemons.starter.link", "starter.after(left_s,", "starter.after(9 * left_s,",
     pool(fault(20, "kill-daemon", host="submit", daemon="schedd"), job=jobs(job_lease_duration="20"),
          settings={"MASTER_BACKOFF_CONSTANT": "300"})),
    ("placed-rightly", "jobs.account", 'return "other-domain"', "return None",
     pool(nodes=[{"settings": {"UID_DOMAIN": "other.org"}}])),
    ("job-policy-obeyed", "jobs.policy", "!= Hold.UserRequest", "!= 0",
     pool(Run(30, "condor_hold 1"), job=jobs(periodic_release="true"))),
    ("machine-policy-obeyed", "daemons.startd.slot", 'suspends and self._fires("SUSPEND")', "False",
     pool(configure(30, WANTED="True"), settings=WANTED | {"WANT_SUSPEND": "True", "SUSPEND": "Wanted"})),
    ("log-in-order", "daemons.schedd.lifecycle", "codes.JOB_RELEASED", "codes.JOB_UNSUSPENDED",
     pool(Run(30, "condor_release 1"), job=jobs(hold="true"))),
    ("counters-agree", "daemons.shadow.daemon", 'add("NumJobStarts")', 'add("NumJobStarts", 2)', pool()),
    ("commands-take-effect", "world.spool", "if sync:", "if not sync:", pool()),
    ("answers-true", "daemons.schedd.queue", 'str(ad["ClusterId"]) in', 'ad["ClusterId"] in',
     pool(Run(30, "condor_q 1"))),
    ("limits-kept", "daemons.negotiator.limits", "+ increment > self", "> self",
     pool(job=jobs(2, concurrency_limits="db"), nodes=TWO_SLOTS,
          settings={"DB_LIMIT": "1", "NEGOTIATOR_CYCLE_DELAY": "5"})),
    ("jobs-in-order", "daemons.schedd.lineup", 'number(ad.get("JobPrio"))', '-number(ad.get("JobPrio"))',
     pool(Run(5, "condor_submit high.sub"), job=jobs(2), submits={"high.sub": jobs(priority="5")})),
    ("claims-released", "daemons.schedd.claims",
     "elif self.closed or claim.kept_until < self._schedd.time():", "elif self.closed:", pool()),
    ("ads-current", "daemons.collector", "for name in message.gone:", "for name in ():", pool()),
    ("daemons-kept-up", "daemons.master", "else backoff_s(", "else 9 * backoff_s(",
     pool(fault(30, "kill-daemon", host="node1", daemon="startd"))),
    ("matches-sound", "daemons.negotiator.matching", "not allows(self.preemption_req",
     "allows(self.preemption_req",
     pool(BOB, job=jobs(2), nodes=TWO_SLOTS, settings={"PREEMPTION_REQUIREMENTS": "MY.Memory > 1e9"})),
    ("shares-follow-priorities", "daemons.negotiator.accountant", "seconds / half_life_s", "seconds",
     pool(nodes=[{"settings": STATIC}])),
    ("defrag-keeps-limits", "daemons.defrag.plan", "self.max_draining <= draining",
     "self.max_draining < draining",
     pool(job=jobs(4), nodes=[{"cpus": 2}] * 2, settings=DEFRAG | ONE_SLOW_DRAIN, program=LONG)),
    ("drain-ends", "daemons.startd.draining", "self._complete(drain)", "pass",
     pool(admin(5, "condor_drain node1.example.org"), job=jobs(hold="true"),
          settings={"UPDATE_INTERVAL": "10", "KILLING_TIMEOUT": "5"})),
    ("policy-is-decided", "daemons.startd.policy", "isinstance(result, int | float)", "result is True",
     pool(settings=WANTED | {"IS_OWNER": "Wanted"})),
    ("quotas-kept", "daemons.negotiator.sharing", "if account.ceiling < 0", "if account.ceiling < 9",
     pool(admin(20, "condor_userprio -setceiling bob@example.org 1", "cm"), BOB, job=jobs(3),
          nodes=[{"cpus": 6, "settings": STATIC | {"NUM_SLOTS_TYPE_1": "6"}}])),
    ("schedd-rules-kept", "daemons.schedd.factories", "limits.append(limit)", "limits.append(limit + 1)",
     pool(job=jobs(3, max_materialize="1"))),
    ("factories-finish", "daemons.schedd.factories", "if ad is None or (", "if ad and (",
     lambda: play(job=jobs(2, max_materialize="1"), program={"seconds": 5})),
    ("usage-recorded", "daemons.shadow.run", "seconds = now - since", "seconds = 0 * since", pool()),
    ("slot-ads-true", "daemons.startd.claiming", 'self.show(slot, "Remote", None)', "pass",
     pool(nodes=[{"settings": STATIC}])),
    ("suspension-obeyed", "daemons.schedd.shadows", '"suspend", action == "suspend"', '"suspend", False',
     pool(Run(30, "condor_suspend 1"))),
    ("host-commands-obeyed", "daemons.master", 'self._stop, child, "fast"', 'self._stop, child, "graceful"',
     pool(admin(30, "condor_off"), program=STUBBORN, settings={"SHUTDOWN_GRACEFUL_TIMEOUT": "20"})),
    ("defrag-obeys-config", "daemons.defrag.daemon", "DrainJobs(plan.speed,", 'DrainJobs("fast",',
     pool(nodes=[{"cpus": 2}], program={"seconds": 200}, settings=DEFRAG)),
    ("accounts-kept", "daemons.negotiator.accountant", '"DEFAULT_PRIO_FACTOR"', '"REMOTE_PRIO_FACTOR"',
     pool()),
    ("queue-duties-done", "daemons.schedd.lifecycle", "if not stays:", "if first_time:",
     pool(job=jobs(leave_in_queue="true"))),
    ("runs-accounted-for", "daemons.schedd.local", "abs(status)}", "0}",
     pool(job=jobs(universe="local"), program={"exit_code": 3})),
    ("queue-stored", "jobs.queue_log", "elif job in jobs or ", "elif ", pool()),
    ("submits-answered", "daemons.schedd.submissions", 'SUBMISSION": 0', 'SUBMISSION": 1', pool()),
    ("requests-answered", "daemons.schedd.actions", "Request, message.subcode", "Request, 0",
     pool(Run(30, "condor_hold -subcode 3 1"))),
    ("ad-follows-job", "daemons.schedd.changes", "LastMatchTime=now", "LastMatchTime=0", pool()),
    ("runs-concluded", "daemons.shadow.run", "self.sent += sent", "self.sent += received", pool()),
    ("policy-on-time", "daemons.shadow.run", "+ time() - {since}", "+ 0",
     pool(job=jobs(periodic_hold="RemoteWallClockTime > 9"))),
    ("claims-well-used", "daemons.schedd.claims", "claim.keep_s > 0", "claim.keep_s < 0",
     pool(job=jobs(keep_claim_idle="30"))),
    ("starts-paced", "daemons.schedd.throttle", "self._in_burst < config", "self._in_burst <= config",
     pool(job=jobs(2), nodes=TWO_SLOTS, settings={"JOB_START_DELAY": "9"})),
    ("runs-recovered", "daemons.schedd.daemon", "self.shadows.store_clocks()", "pass",
     pool(admin(40, "condor_restart -schedd", "submit"))),
    ("jobs-advertised", "daemons.schedd.demand", "weight * len(kind.members)", "weight", pool(job=jobs(2))),
    ("factories-keep-up", "daemons.schedd.factories", "factory.imposed |= imposed or {}", "pass",
     pool(Run(30, "condor_qedit 1 Note 2"), job=jobs(2, max_materialize="1"))),
    ("local-jobs-run", "daemons.schedd.local", '(own, "KillSig")', '("KillSig",)',
     pool(Run(30, "condor_rm 1"), job=jobs(universe="local", remove_kill_sig="SIGHUP"))),
    ("spool-kept", "daemons.schedd.spooling", "after(_STAGE_IN_LIMIT_S,", "after(60,",
     pool(job=jobs(hold="true", **{"my.HoldReasonCode": "16"}))),
    ("cycles-fair", "daemons.negotiator.placing", "depth_first else 1", "depth_first else 2",
     pool(job=jobs(2), nodes=TWO_SLOTS)),
    ("cycles-on-time", "daemons.negotiator.daemon", "interval_s - (self", "9 + interval_s - (self", pool()),
    ("priorities-add-up", "daemons.negotiator.accountant", "weight * (1 - kept)", "weight * kept", pool()),
    ("ads-kept", "daemons.collector", "self._housekeeper = self.after(lifetime_s, self._expire, lifetime_s)",
     "pass", pool(fault(30, "kill-daemon", host="node1", daemon="startd"),
                  settings={"CLASSAD_LIFETIME": "70", "MASTER_BACKOFF_CONSTANT": "300"})),
    ("lists-obeyed", "daemons.core.authorization", "_IMPLIED_BY.get(level, ())", "()",
     pool(Run(30, "condor_q"), settings={"ALLOW_READ": "nobody@*"})),
    ("slot-moves-explained", "daemons.startd.slot", "not job.suspended_by_command and ", "",
     pool(Run(30, "condor_suspend 1"), settings={"WANT_SUSPEND": "True"})),
    ("startd-answers-rightly", "daemons.startd.draining", "self._refusal(message)", '""',
     pool(admin(20, DRAIN), admin(21, DRAIN))),
    ("claim-leases-kept", "daemons.startd.leases", "is not None and reply.known", "is None or reply.known",
     pool(fault(40, "kill-daemon", host="submit", daemon="schedd"), job=KEPT, program={"seconds": 10},
          settings={"MASTER_BACKOFF_CONSTANT": "300"})),
    ("startd-updates-true", "daemons.startd.starters", 'self._slots.count("JobStarts")', "pass", pool()),
    ("machine-config-obeyed", "daemons.startd.layout", 'memory - config.int("RESERVED_MEMORY")', "memory",
     pool(settings={"RESERVED_MEMORY": "100"})),
    ("starter-duties-done", "daemons.starter.daemon", "self._evicted, self._reason)", "self._evicted, None)",
     pool(admin(30, "condor_vacate"), program=STUBBORN, settings={"MACHINEMAXVACATETIME": "5"})),
    ("files-carried", "daemons.starter.daemon", '"SpoolOnEvict") is not False', '"SpoolOnEvict") is True',
     pool(admin(30, "condor_vacate"), job=SAVES)),
    ("master-orders-kept", "daemons.master", "child.timer.cancel()\n            return", "return",
     pool(fault(30, "kill-daemon", host="node1", daemon="startd"), admin(32, "condor_off -startd"))),
    ("defrag-chooses-rightly", "daemons.defrag.plan", "{mine} && Draining && (", "Draining && (",
     pool(admin(5, DRAIN), job=jobs(hold="true"), settings=DEFRAG)),
]  # fmt: skip


def functions_in(code):
    """The code of a module's functions and methods, by qualified name and first line."""
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield (inner.co_qualname, inner.co_firstlineno), inner
            yield from functions_in(inner)


def plant(monkeypatch, module, text, bug):
    """Change the text in the module's source, and give the changed functions their new code."""
    module = importlib.import_module(f"poolemu.emulator.{module}")
    source = inspect.getsource(module)
    assert text in source
    old, new = (
        dict(functions_in(compile(one, module.__file__, "exec")))
        for one in (source, source.replace(text, bug))
    )
    changed = {key: code for key, code in new.items() if code != old.get(key)}
    for function in gc.get_referrers(vars(module)):
        if inspect.isfunction(function):
            key = function.__code__.co_qualname, function.__code__.co_firstlineno
            if key in changed:
                monkeypatch.setattr(function, "__code__", changed[key])
