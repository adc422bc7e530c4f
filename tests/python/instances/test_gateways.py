"""What collectives cost between link domains."""

import json

import numpy as np
import pytest
from instance_jobs import all_to_all

import popart
import popxl
from popxl.ops import collectives

ELEMS, REPLICAS, RATE, LATENCY_NS = 8192, 8, 10**8, 5000


@pytest.fixture
def cycles(monkeypatch, tmp_path):
    def measure(op, domain_ipus, group_size=REPLICAS, **figures):
        target = {"clock_hz": 10**9, "gateway_bytes_per_second": RATE, "gateway_latency_ns": LATENCY_NS}
        (tmp_path / "target.json").write_text(json.dumps(target | figures))
        monkeypatch.setenv("IPUSIM_TARGET", str(tmp_path / "target.json"))
        monkeypatch.setenv("POPLAR_TARGET_OPTIONS", json.dumps({"ipuLinkDomainSize": domain_ipus}))
        ir = popxl.Ir(replication=REPLICAS)
        with ir.main_graph:
            x = popxl.variable(np.ones((group_size, ELEMS // group_size), np.float32))
            y = op(x, group=ir.replica_grouping(group_size=group_size))
            popxl.ops.host_store(popxl.d2h_stream(y.shape, y.dtype), y)
        device = popart.DeviceManager().createIpuModelDevice({"numIPUs": REPLICAS, "tilesPerIPU": 8})
        with popxl.Session(ir, device) as session:
            session.run()
        return session._pb_session.getCycleCount()

    return measure


@pytest.mark.parametrize(
    ("op", "rounds", "tensors"),  # how many times the tensor's bytes leave each domain of 4 IPUs, one machine
    [
        (collectives.replicated_all_reduce, 2, 1),
        (collectives.replicated_reduce_scatter, 1, 0.5),
        (collectives.replicated_all_gather, 1, 4),
        (all_to_all, 1, 2),
    ],
)
def test_a_gateway_carries_what_must_leave_its_domain(cycles, op, rounds, tensors):
    usual = cycles(op, 4)
    assert cycles(op, 4, gateway_bytes_per_second=RATE // 2) - usual == tensors * 4 * ELEMS * 10**9 / RATE
    assert cycles(op, 4, gateway_latency_ns=LATENCY_NS + 100) - usual == rounds * 100
    assert cycles(op, 8) < usual < cycles(op, 1)


def test_groups_within_a_domain_use_no_gateway(cycles):
    op = collectives.replicated_all_reduce
    assert cycles(op, 4, group_size=4) == cycles(op, 8, group_size=4)
    assert cycles(op, None, link_domain_ipus=4) == cycles(op, 4)
    assert cycles(op, 3) > cycles(op, None)
