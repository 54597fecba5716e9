"""A committee, its servers and a client, standing still in virtual time."""

import tomli_w

from motorcade_hil.fleet import Fleet
from motorcade_hil.scenario import load_scenario


def yard(folder, members=4, servers=5, *, clients=1, client=(), top=(), logs=None, **committee):
    """Members are m0, m1, ..., and do not serve; servers s0, ... get dearer and slower."""
    counts = {"m": members, "s": servers, "c": clients}
    names = [f"{kind}{number}" for kind, count in counts.items() for number in range(count)]
    rows = (f"{name},{at_s},{2 * x},0\n" for x, name in enumerate(names) for at_s in (0, 900))
    (folder / "yard.csv").write_text("id,time,x,y\n" + "".join(rows))
    groups = [
        {"ids": "c*", "cpu_ghz": 0.05, "serves": False, **dict(client)},
        {"ids": "m*", "serves": False},
        *(
            {"ids": f"s{number}", "cpu_ghz": 4 - number / 4, "price_per_mb": 1 + number / 4}
            for number in range(servers)
        ),
    ]
    scenario = {
        "duration_s": 600,
        "trace": {"path": "yard.csv", "max_gap_s": 1000},
        "radio": {"model": "shannon"},
        "fleet": {"group": groups},
        "tasks": {"size_mbit": 0.01, "cycles_per_bit": 10_000},
        "committee": {"members": "m*", "policies": ["adaptive", "tsapo"], **committee},
        **dict(top),
    }
    (folder / "yard.toml").write_text(tomli_w.dumps({k: v for k, v in scenario.items() if v}))
    return Fleet(load_scenario(folder / "yard.toml"), logs)
