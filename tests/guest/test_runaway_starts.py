"""A start that would take all of the guest's real memory, under each launcher that might bring it back."""

from hostd.core.units import MIB

RUNS_AWAY = "eat 4000 900 60 & START_S=900 exec vllm serve m --gpu-memory-utilization 0.15"
CRITICAL_MIB = 400


def test_a_runaway_start_is_stopped_with_no_kernel_kill_and_no_restart_policy_repeats_it(guest):
    kernel_kills = guest.root("grep oom_kill /proc/vmstat")
    guest.owner(f"docker create --name big --restart always -p 127.0.0.1:8101:8000 box bash -c '{RUNS_AWAY}'")
    guest.add_unit("big.service", f"[Service]\nExecStart=bash -c '{RUNS_AWAY} --port 8102'\nRestart=always\n", "user")
    launches = {
        "contained": {"container": "big", "url": "http://127.0.0.1:8101"},
        "unit": {"unit": "big", "unit_scope": "user", "url": "http://127.0.0.1:8102"},
        "own": {"command": ["bash", "-c", f"{RUNS_AWAY} --port 8103"], "url": "http://127.0.0.1:8103"},
    }
    size = {"kind": "vllm", "memory": "300MiB", "start_peak": "100MiB"}
    guest.start(
        memory={"floor": "700MiB", "critical": f"{CRITICAL_MIB}MiB"},
        services={name: size | launch for name, launch in launches.items()},
    )
    for name in launches:
        guest.api("POST", f"/v1/services/{name}/start")
        guest.until(lambda name=name: "the guard stopped it" in (guest.service(name)["detail"] or ""))
        assert "will not start it again" in guest.service_in(name, "down", changing=False)["detail"]
        assert not guest.succeeds("pgrep -r R,S,D -x 'eat|vllm'")

    stops = [each for each in guest.api("GET", "/v1/guard")["actions"] if each["step"] == "stop"]
    assert [each["message"].partition(":")[0] for each in stops] == [f"the guard stopped {name}" for name in launches]
    assert min(each["available_bytes"] for each in stops) > CRITICAL_MIB * MIB
    assert guest.root("grep oom_kill /proc/vmstat") == kernel_kills
    assert guest.owner("docker inspect -f '{{.State.Status}}' big") == "exited"
    assert guest.run("systemctl --user is-active big").out.strip() in ("inactive", "failed")
