"""Learns how much work each service takes, so that no caller has to say."""

from motorcade.bounds import put_newest

UNKNOWN_CYCLES = 1e8
LEAST_CYCLES = 1e4
MEMORY = 0.9  # of the weight of older runs, kept at each new one
MAX_SERVICES = 256


class WorkEstimates:
    """A straight line through cycles against input size, for each service."""

    def __init__(self) -> None:
        # Weighted sums of 1, size, cycles, size squared, and size times cycles.
        self.sums: dict[str, tuple[float, ...]] = {}

    def cycles(self, service: str, size_bytes: int) -> float:
        sums = self.sums.get(service.partition("@")[0])
        if sums is None:
            return UNKNOWN_CYCLES
        _, size, cycles, squares, products = (total / sums[0] for total in sums)
        # Until sizes have varied by more than a little, the slope is mostly noise.
        spread = squares - size * size + (0.05 * size) ** 2 + 1
        slope = min(max((products - size * cycles) / spread, 0.0), cycles / max(size, 1))
        return max(cycles + slope * (size_bytes - size), LEAST_CYCLES)

    def observe(self, service: str, size_bytes: int, cycles: float) -> None:
        name = service.partition("@")[0]
        terms = 1.0, size_bytes, cycles, size_bytes**2, size_bytes * cycles
        before = self.sums.get(name, (0.0,) * 5)
        sums = tuple(MEMORY * total + term for total, term in zip(before, terms, strict=True))
        put_newest(self.sums, name, sums, MAX_SERVICES)
