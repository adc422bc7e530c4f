"""Microbenchmarks of data movement, and stencils, as programs for the simulated machine."""

import itertools
import math
from collections.abc import Sequence

from ipusim._errors import check, create
from ipusim._library import Pointer, encode, ffi, lib

WORD_BYTES = 4
RELAYS = 64


@ffi.callback("ipu_sim_vertex_fn")  # type: ignore[untyped-decorator,misc,unused-ignore]
def _idle(_vertex: Pointer) -> Pointer:
    return ffi.NULL


class Machine:
    """Its tensors are of 32-bit words."""

    def __init__(self, chip: str, ipus: int) -> None:
        self.program = create("ipu_sim_program", lib.ipu_sim_program_create, encode(chip), ipus)
        self.ipus = ipus
        self.tiles: int = lib.ipu_sim_tiles_per_ipu(self.program)
        self.clock_hz: int = lib.ipu_sim_clock_hz(self.program)
        self._inputs: dict[bytes, int] = {}

    def tensor(self, ipu: int, dims: Sequence[int], block: Sequence[int], first_tile: int = 0) -> Pointer:
        return lib.ipu_sim_add_tensor(
            self.program, b"x", lib.IPU_FLOAT32, len(dims), dims, block, ipu, first_tile
        )

    def messages(self, ipu: int, count: int, words: int, first_tile: int = 0) -> Pointer:
        """One on each of `count` tiles."""
        return self.tensor(ipu, [count, words], [1, words], first_tile)

    def rows(self, tensor: Pointer, start: int, count: int) -> Pointer:
        return lib.ipu_sim_slice(self.program, tensor, 0, start, count)

    def copy(self, source: Pointer, dest: Pointer) -> None:
        lib.ipu_sim_copy(self.program, source, dest)

    def load(self, ipu: int, count: int, words: int) -> None:
        stream = encode(f"input {ipu}")
        self._inputs[stream] = count * words * WORD_BYTES
        lib.ipu_sim_host_load(self.program, stream, self.messages(ipu, count, words))

    def receive(self, result: Pointer, source: Pointer, halo: Sequence[int]) -> None:
        """A vertex that does nothing, for each block of `result`."""
        widths = ffi.new("int64_t[]", halo)
        operands = [{"tensor": result, "written": True}, {"tensor": source, "halo": widths}]
        lib.ipu_sim_compute(self.program, b"vertex", _idle, ffi.NULL, 0, len(operands), operands)

    def seconds(self) -> float:
        """Of a run, without the vertices."""
        with create(
            "ipu_sim_machine", lib.ipu_sim_machine_create, self.program, 1, lib.IPU_SIM_FAST
        ) as machine:
            data = ffi.new("char[]", max(self._inputs.values(), default=1))
            for stream, size_bytes in self._inputs.items():
                check(lib.ipu_sim_bind_input(machine, stream, data, size_bytes))
            check(lib.ipu_sim_run(machine, ffi.NULL, ffi.NULL))
            cycles: int = max(
                lib.ipu_sim_cycles(machine, ipu, lib.IPU_SIM_TOTAL)
                - lib.ipu_sim_cycles(machine, ipu, lib.IPU_SIM_COMPUTE)
                for ipu in range(self.ipus)
            )
        return cycles / self.clock_hz


def copies(m: Machine, pairs: Sequence[tuple[int, int]], count: int, words: int) -> None:
    for source, dest in pairs:
        m.copy(m.messages(source, count, words), m.messages(dest, count, words, first_tile=1))


def random_traffic(m: Machine, words: int) -> None:
    """An equal share of each IPU's tiles sends to each IPU. The share that stays on the chip is hidden."""
    share = m.tiles // m.ipus
    for source, dest in itertools.permutations(range(m.ipus), 2):
        m.copy(m.messages(source, share, words, dest * share), m.messages(dest, share, words, source * share))


def broadcast(m: Machine, words: int) -> None:
    """To a few tiles of each other IPU, which pass it on. One tile alone could not fill the links."""
    block = [1, math.ceil(words / RELAYS) if m.ipus > 1 else words]
    held = [m.tensor(ipu, [1, words], block) for ipu in range(m.ipus)]
    if block[1] < words:
        m.copy(m.messages(0, 1, words, first_tile=RELAYS), held[0])
    for other in held[1:]:
        m.copy(held[0], other)
    for ipu, source in enumerate(held):
        m.receive(m.messages(ipu, m.tiles, 1), source, [lib.IPU_SIM_WHOLE_AXIS] * 2)


def gather(m: Machine) -> None:
    dims = [m.ipus * m.tiles, 1]
    dest = m.tensor(0, dims, dims)
    for ipu in range(m.ipus):
        m.copy(m.messages(ipu, m.tiles, 1), m.rows(dest, ipu * m.tiles, m.tiles))


def all_to_all(m: Machine, count: int) -> None:
    m.copy(m.messages(0, count, count), m.tensor(0, [count, count], [count, 1]))


def _smallest_block(dims: Sequence[int], tiles: int, halo: int) -> list[int]:
    if len(dims) == 1:
        return [math.ceil(dims[0] / tiles)]
    blocks = (
        [math.ceil(dims[0] / parts), *_smallest_block(dims[1:], tiles // parts, halo)]
        for parts in range(1, min(dims[0], tiles) + 1)
    )
    return min(blocks, key=lambda block: math.prod(extent + 2 * halo for extent in block))


def stencil_step(m: Machine, mesh: Sequence[int], halo: int) -> int:
    """Each IPU has a slab, and trades its faces with its neighbours. Returns the points on one tile."""
    own = math.ceil(mesh[0] / m.ipus)
    slab = [own + 2 * halo, *mesh[1:]]
    block = _smallest_block(slab, m.tiles, halo)
    slabs = [m.tensor(ipu, slab, block) for ipu in range(m.ipus)]
    for lower, upper in itertools.pairwise(slabs):
        m.copy(m.rows(lower, own, halo), m.rows(upper, 0, halo))
        m.copy(m.rows(upper, halo, halo), m.rows(lower, own + halo, halo))
    m.receive(m.tensor(0, slab, block), slabs[0], [halo] * len(mesh))  # the other IPUs do the same meanwhile
    return math.prod(block)
