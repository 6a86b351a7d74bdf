import re
import sys

from support import ROOT


def test_the_cluster_demo_shows_a_crossing_and_what_dirty_reads_save(cluster):
    demo = cluster.spawn(sys.executable, ROOT / "demo/cluster/run.py", "--seconds", "1")
    assert demo.wait(120) == 0
    assert "'We win', by way of bilbo -> heron -> frodo" in demo.log()
    assert float(re.search(r"the master sent ([\d.]+)%", demo.log())[1]) < 10
