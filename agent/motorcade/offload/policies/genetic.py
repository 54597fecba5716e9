"""The genetic algorithm, a baseline of TSAPO. The paper only names it, so this is a plain one."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from msgspec import Meta

from motorcade.offload.policies.bandit import REFERENCE_CYCLES, Bandit
from motorcade.offload.policy import Choice, Situation
from motorcade.settings import Settings, Share

Genome = list[int]  # for each task, a place in its candidates


class Genetic(Bandit):
    """Breeds assignments of a batch, judged by learned delay, or by cost if there is a budget."""

    class Options(Settings, frozen=True):
        """`mutation` is the chance that a task moves to a random server in a child."""

        population: Annotated[int, Meta(ge=2, le=1000)] = 10
        generations: Annotated[int, Meta(ge=0, le=1000)] = 5
        mutation: Share = 0.1

    def choose(self, situation: Situation) -> Choice | None:
        return self.assign([situation])[0]

    def assign(self, batch: Sequence[Situation]) -> list[Choice | None]:
        options, rng, loss = self.options, self.rng, partial(self._loss, batch)
        sizes = [len(situation.candidates) for situation in batch]

        def child(parents: list[Genome]) -> Genome:
            genes = zip(sizes, rng.choice(parents), rng.choice(parents), strict=True)
            return [
                rng.randrange(size) if rng.random() < options.mutation else rng.choice(pair)
                for size, *pair in genes
            ]

        genomes = [[rng.randrange(size) for size in sizes] for _ in range(options.population)]
        for _ in range(options.generations):
            parents = sorted(genomes, key=loss)[: options.population // 2]
            genomes = parents + [child(parents) for _ in range(options.population - len(parents))]
        best = min(genomes, key=loss)
        return [Choice(one.candidates[place]) for one, place in zip(batch, best, strict=True)]

    def _loss(self, batch: Sequence[Situation], genome: Genome) -> float:
        """A server's tasks wait for each other. An untried server looks instant, so it is tried."""
        busy_s: dict[bytes, float] = {}
        total = 0.0
        for situation, place in zip(batch, genome, strict=True):
            server, task = situation.candidates[place], situation.task
            arm = self.memory.get(server.id)
            run_s = max(arm.mean_s if arm else 0.0, 1e-6) * task.cycles / REFERENCE_CYCLES
            busy_s[server.id] = done_s = busy_s.get(server.id, server.ours * run_s) + run_s
            total += done_s if task.budget is None else server.price_per_mb * task.size_bytes / 1e6
        return total
