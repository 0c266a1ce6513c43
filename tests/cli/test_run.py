def report_of(output):
    pairs = (line.split(":", 1) for line in output.splitlines())
    return {name: value.strip() for name, value in pairs}


def test_the_main_job(start):
    process = start("run CartPole-v1 --num-envs 4096")
    output, progress = process.communicate()
    report = report_of(output)
    assert process.returncode == 0
    assert "%|" in progress
    assert (report["backend"], report["steps"]) == ("threads", "4,096,000")
    assert float(report["steps/s"].split()[0].replace(",", "")) > 0
    assert 21 < float(report["mean return"]) < 23


def test_a_policy(command):
    report = report_of(command("run CartPole-v1 -n 3 --steps 600 --policy mine:balance").stdout)
    assert (report["episodes"], report["mean return"]) == ("3", "500.00")


def test_a_factory_in_a_file_reaches_the_workers(command, project, monkeypatch):
    monkeypatch.chdir(project.parent)
    result = command(f"run {project.name}/mine.py:pendulum -n 2 --steps 8 -k limit=3")
    report = report_of(result.stdout)
    assert (report["backend"], report["episodes"]) == ("processes", "4")


def test_an_id_that_a_module_registers(command):
    result = command("run mine:Short-v0 -n 2 --steps 5 --backend inline")
    assert report_of(result.stdout)["mean return"] == "-5.00"


def test_false_is_not_a_string(command):
    report = report_of(command("run CartPole-v1 --steps 100 -k sutton_barto_reward=false").stdout)
    assert float(report["mean return"]) > 1


def test_episodes_are_counted_exactly(command):
    result = command("run CartPole-v1 --episodes 21 --policy mine:balance --max-episode-steps 30")
    report = report_of(result.stdout)
    assert (report["episodes"], report["steps"]) == ("21", "630")
    assert report["mean return"].startswith("30.00")


def test_video_says_what_it_needs_of_an_env(command, tmp_path):
    result = command(f"run mine:Walk --backend inline --video {tmp_path}")
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: --video needs an env that takes render_mode=")


def test_compile(command):
    result = command("run mine:Walk -n 4 --steps 3 --compile")
    assert result.exit_code == 0
    assert "compiled Python" in result.stdout


def test_fast_math_needs_compile(command):
    assert command("run mine:Walk -n 4 --steps 3 --compile --fast-math").exit_code == 0
    result = command("run mine:Walk -n 4 --steps 3 --fast-math")
    assert result.exit_code != 0
    assert "compile=True" in result.stderr
