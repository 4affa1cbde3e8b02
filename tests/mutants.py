"""Breaks a copy of the product in one way at a time. The simulation must notice each."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "build" / "mutants"

# The mistake, and the change to a file in `src` that makes it.
MUTANTS = [
    ("The checkpoint passes changes that are not stored", "sync/checkpointer.cpp",
     "checkpoint->position = link.acks->stored();",
     "checkpoint->position = link.acks->received();"),
    ("The checkpoint is stored before the records", "sync/checkpointer.cpp",
     "entries.push_back(encode_state(slot, *checkpoint))",
     "entries.insert(entries.begin(), encode_state(slot, *checkpoint))"),
    ("Rows in a new shape do not wait for their ALTER", "sync/table/table_events.cpp",
     "channel_->close();\n    backoff_.succeeded();", "backoff_.succeeded();"),
    ("A load does not wait for open transactions", "sync/table/load_run.cpp",
     "return awaited_->empty();", "return true;"),
    ("Vanished rows are looked for before the stream has caught up", "sync/table/load_run.cpp",
     "if (catches_up) catch_up_to_ = seen->position;", ""),
    ("A dropped partition's keys are not looked for in the others", "load/vanished_rows.cpp",
     "keys_present(request, keys)) vanished[row] = false;",
     "keys_present(request, keys)) vanished[row] = true;"),
    ("The floor rises before a TRUNCATE's transaction is stored", "sync/table/table_events.cpp",
     "pending.front().commit_lsn() + 1", "0"),
]


def simulate():
    subprocess.run(["cmake", "--build", "--preset", "release", "--target", "sync_test"], cwd=COPY,
                   check=True, stdout=subprocess.DEVNULL)
    result = subprocess.run([COPY / "build/release/tests/sync_test", "--gtest_fail_fast"],
                            capture_output=True, text=True, check=False)
    return re.search(r"WALFERRY_SEED=\d+", result.stdout)


def main():
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns("build", ".git", "node_modules"))
    subprocess.run(["cmake", "--preset", "release"], cwd=COPY, check=True,
                   stdout=subprocess.DEVNULL)
    missed = 0
    for mistake, name, right, wrong in MUTANTS:
        path = COPY / "src" / name
        source = path.read_text()
        assert source.count(right) == 1, f"{name} no longer has just one of: {right}"
        path.write_text(source.replace(right, wrong))
        failure = simulate()
        path.write_text(source)
        missed += failure is None
        print(f"{mistake}: {'caught at ' + failure[0] if failure else 'MISSED'}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
