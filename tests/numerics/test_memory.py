import jax
import psutil
import pytest

from compsearch_jax.numerics import memory

MB = 10**6


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Write files of a made-up /proc and /sys/fs/cgroup."""
    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "cgroup")

    def write(folder, files):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(f"{content}\n", "ascii")

    return write


def test_the_tightest_cgroup_above_a_task_counts_and_cached_files_do_not(system):
    system("proc/self", {"cgroup": "0::/slurm/job_1/task_0"})
    stat = f"anon {30 * MB}\nactive_file {5 * MB}\ninactive_file {25 * MB}"
    for group, limit in {
        "slurm": 500 * MB,
        "slurm/job_1": 100 * MB,
        "slurm/job_1/task_0": "max",
    }.items():
        system(
            f"cgroup/{group}", {"memory.max": limit, "memory.current": 60 * MB, "memory.stat": stat}
        )
    assert memory.free_memory() == 70 * MB
    with pytest.raises(ValueError, match=r"0\.1 GB is free"):
        memory.check_memory(200 * MB, "it", "ask for more")


def test_a_container_with_version_1_sees_its_own_group_at_the_root(system):
    system("proc/self", {"cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/"})
    files = {"memory.limit_in_bytes": 100 * MB, "memory.usage_in_bytes": 60 * MB}
    system("cgroup/memory", files | {"memory.stat": f"total_inactive_file {10 * MB}"})
    assert memory.free_memory() == 50 * MB


def test_without_cgroups_the_hosts_memory_counts(system):
    assert 100 * MB < memory.free_memory() <= psutil.virtual_memory().total


@pytest.mark.parametrize(("maps", "cleared"), [(500, []), (700, [True])])
def test_compiled_code_is_dropped_only_near_the_limit_on_maps(system, monkeypatch, maps, cleared):
    calls = []
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(True))
    system("proc/sys/vm", {"max_map_count": 1000})
    system("proc/self", {"maps": "\n".join(["a map"] * maps)})
    memory.make_room_for_code()
    assert calls == cleared
