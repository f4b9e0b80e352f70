"""What happened to the application while we were there."""

from tests.support.waiting import wait_until

WAITS = ("sh", "-c", "echo begun; sleep 600")


def test_its_own_leak_is_told_with_the_way_to_its_last_log(cli, open_shop):
    shop = open_shop(memory="128Mi")
    run = cli.start(*shop.arguments, "--", *WAITS)
    run.wait_for("begun")
    shop.get("grow/300")
    done = run.finish()
    assert (done.code, done.error_code) == (125, "target-restarted"), done
    assert done.pod["application"] == {"restarts": 1, "reason": "OOMKilled"}
    assert all(word in done.err for word in ("OOMKilled, exit code 137", "kubectl logs", "--previous"))
    assert "may have been our doing" not in done.err


def test_a_kill_that_may_have_been_our_doing_is_called_so(cli, open_shop):
    shop = open_shop(holds=180, memory="256Mi")
    line = "for i in $(seq 30); do dd if=/dev/zero bs=8M count=1 iflag=fullblock | sleep 600 & sleep 0.2; done; wait"
    done = cli.run(*shop.arguments, "--max-memory=none", "--force", "--", "sh", "-c", line)
    assert done.pod["application"] == {"restarts": 1, "reason": "OOMKilled"}, done
    assert "may have been our doing" in done.err


def test_a_restart_that_we_outlive_is_told_beside_the_commands_own_code(cli, open_shop):
    shop = open_shop()
    run = cli.start(*shop.arguments, "--no-target", "-i", "--", "sh", "-c", "echo begun; cat")
    run.wait_for("begun")
    shop.get("exit")
    wait_until(shop.restarts, "a restart")
    done = run.finish()
    assert (done.code, done.pod["application"]) == (0, {"restarts": 1, "reason": "Error"}), done
    assert "Container app ended while we were there (Error, exit code 3)" in done.err


def test_an_eviction_is_told(cli, open_shop):
    shop = open_shop(disk="20Mi")
    line = "head -c 40000000 /dev/zero >/tmp/large; sleep 600"
    done = cli.run(*shop.arguments, "--max-disk=none", "--force", "--", "sh", "-c", line)
    assert (done.code, done.pod["application"]["reason"]) == (125, "Evicted"), done
    assert "was evicted" in done.err and "may have been our doing" in done.err, done.err
