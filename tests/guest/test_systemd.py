"""hostd under its own unit, through logouts, a reboot and a power cut."""

from tests.guest.guest import USER_UNITS, WORK

POLKIT_RULE = "/etc/polkit-1/rules.d/50-hostd-owner.rules"
LINGER_FILE = "/var/lib/systemd/linger/owner"
CHECKPOINTING = "trap 'sleep 2; echo saved >>$0; exit 0' TERM; echo begun >>$0; sync; while sleep 1; do :; done"


def test_a_reboot_lets_jobs_save_a_power_cut_is_explained_and_neither_forgets_or_repeats_a_job(guest):
    guest.start(slots={"gpu": 2}, stop_timeout="30s")
    contained = [
        "docker",
        "run",
        "--network=none",
        "-v",
        f"{WORK}:/work",
        "box",
        "bash",
        "-c",
        CHECKPOINTING,
        "/work/b",
    ]
    running = [guest.submit(each, slots={"gpu": 1}) for each in (["bash", "-c", CHECKPOINTING, "a"], contained)]
    queued = guest.submit(["true"], slots={"gpu": 1})
    guest.until("test -s a -a -s b")
    assert int(guest.owner("cat /proc/$(pgrep -x hostd)/oom_score_adj")) <= 100  # its manager's

    guest.reboot()
    assert guest.owner("cat a b").split() == ["begun", "saved"] * 2
    assert [guest.outcome_of(each) for each in (*running, queued)] == ["lost", "lost", "succeeded"]
    assert guest.job(queued)["started_at"] > int(guest.root("awk '/btime/ {print $2}' /proc/stat"))
    assert guest.status()["last_freeze"] is None

    running = guest.submit(["bash", "-c", CHECKPOINTING, "c"], slots={"gpu": 2})
    guest.until("test -s c")
    queued = guest.submit(["true"], slots={"gpu": 1})
    guest.owner("systemd-run --user bash -c 'eat 1200 900 80 >~/work/grower'")
    guest.until("test -s grower")

    guest.cut_power()
    freeze = guest.status()["last_freeze"]
    assert (freeze["was_tight"], [each["name"] for each in freeze["growers"]]) == (True, ["eat"]), freeze
    assert "eat had grown by" in guest.run("hostd doctor").out
    assert [guest.outcome_of(each) for each in (running, queued)] == ["lost", "succeeded"]
    assert (guest.owner("cat c"), guest.status()["leases"]) == ("begun", [])


def test_a_system_unit_replaces_the_user_unit_and_outlasts_a_logout(guest):
    guest.add_unit("chat.service", "[Service]\nExecStart=vllm serve m --gpu-memory-utilization 0.1\n", "user")
    guest.start(
        services={"chat": {"kind": "vllm", "url": "http://127.0.0.1:8000", "unit": "chat", "unit_scope": "user"}}
    )
    guest.login("sudo loginctl disable-linger owner; hostd setup --system --yes", timeout_s=400)
    assert guest.run("systemctl --user is-enabled hostd").out.strip() == "disabled"
    assert {"docker.service", "remote-fs.target"} <= set(guest.root("systemctl show -P After hostd").split())

    job = guest.submit("echo kept >/dev/shm/of-job; cat /proc/self/oom_score_adj; sleep 900")
    assert guest.until(lambda: guest.output_of(job)) == "500\n"
    assert guest.root("cat /proc/$(pgrep -x hostd)/oom_score_adj") == "-900"
    guest.login("true")
    guest.until("loginctl show-user owner -P State | grep -x lingering")
    guest.api("POST", "/v1/services/chat/start")
    guest.service_in("chat", "ready", changing=False)
    guest.root("systemctl restart hostd")
    assert (guest.job(job)["state"], guest.owner("cat /dev/shm/of-job")) == ("running", "kept")


def test_uninstalling_stops_what_hostd_started_and_undoes_only_what_setup_did(guest):
    guest.add_unit("own.service", "[Service]\nExecStart=vllm serve m --port 8101 --gpu-memory-utilization 0.1\n")
    own = {"kind": "vllm", "url": "http://127.0.0.1:8101", "unit": "own"}
    guest.configure(
        services={"own": own, "chat": {"command": ["vllm", "serve", "m", "--gpu-memory-utilization", "0.1"]}}
    )
    guest.root("systemctl start own")
    guest.login("sudo loginctl disable-linger owner; hostd setup --yes", timeout_s=400)
    assert guest.succeeds(f"test -e {POLKIT_RULE} -a -e {LINGER_FILE}", "root")
    guest.service_in("own", "ready")
    guest.api("POST", "/v1/services/chat/start")
    server = guest.service_in("chat", "ready", changing=False)["pid"]
    job = guest.submit("echo $$; exec sleep 900")
    sleeper = guest.until(lambda: guest.output_of(job)).strip()

    # Lingering goes back on before the logout, which would end the manager that the other tests use.
    said = guest.login(
        f"hostd uninstall --yes; test ! -e {LINGER_FILE}; sudo loginctl enable-linger owner", timeout_s=400
    )
    for path in (POLKIT_RULE, f"{USER_UNITS}/hostd.service", f"/proc/{server}", f"/proc/{sleeper}"):
        assert not guest.succeeds(f"test -e {path}", "root"), f"{path} is left:\n{said}"
    assert guest.root("systemctl is-active own") == "active"
    assert "the server own, which is running\n    sudo systemctl stop own\n" in said
