def test_list_shows_fast_ids_and_their_extras(command):
    lines = command("list").stdout.splitlines()
    rows = {line.split()[0]: line for line in lines}
    assert "none needed" in rows["Pendulum-v1"]
    assert "mujoco: " in rows["Hopper-v5"]
    assert "atari: " in lines[-1]
    assert "LunarLander-v3" not in rows
    assert len(command("list cartpole").stdout.splitlines()) == 3
