"""`make bench`: every target, as a Markdown table. Name some parts to run only those."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import checkpoint_bench
import decryption_bench
import guard_bench
import held_body_bench
import lists_bench
import lookup_bench
import overhead_bench
import proxy_bench
import sandbox_bench
import scale_bench
import wire_bench
import workspace_bench
from chart import chart
from rig import Rig
from rows import Row, short


def tunnels(rig):
    found = proxy_bench.tunnels(rig)
    yield Row("CPU for 1 GiB through a tunnel", "s", found["gibibyte"], 0.6)
    yield Row("CPU for a request on an open tunnel", "µs", found["request"], 1)
    yield Row("CPU for a new tunnel", "ms", found["tunnel"], 1.5)


def requests(rig):
    found = proxy_bench.requests(rig)
    yield Row("Decrypted requests, with injection", "a second", found["decrypted"], 1, at_least=True)
    yield Row("Plain HTTP requests", "a second", found["plain"], 1, at_least=True)


def guard(rig):
    found = guard_bench.calls(rig.folder)
    for way in ("hook", "shim"):
        yield Row(f"One {way} call", "ms", {"safebox": found[way], "cc-safety-net": found["cc-safety-net"]}, 0.75)
    yield Row("Judging a script ten times longer", "ms", by_size(guard_bench.scripts(), "lines"), 12)


def scale(rig):
    yield Row("A decision with many rules", "µs", by_size(scale_bench.decisions(), "rules"), 2)
    yield Row("`sbx policy log` on a long log", "ms", by_size(scale_bench.log_listing(rig.folder), "events"), 2)


def memory(rig):
    yield Row(
        f"Memory with {proxy_bench.IDLE_TUNNELS:,} idle tunnels", "MB", {"sbx": proxy_bench.idle_memory(rig)}, 250
    )
    for way, growth in proxy_bench.slow_reader_growth(rig).items():
        yield Row(f"Growth, 2 GiB to a slow reader: {way}", "MB", {"sbx": growth}, 30)


def sandbox(rig):
    yield Row("Start-up that `sbx run` adds", "s", {"sbx": sandbox_bench.start_up(rig)}, 0.5)


def hook_against(checkout, rounds):
    with tempfile.TemporaryDirectory(prefix="sbx-bench-") as folder:
        found = guard_bench.hook_against(Path(folder), checkout.resolve() / ".venv" / "bin", rounds)
    return Row("One hook call", "ms", found, 1)


def by_size(figures, things):
    return {f"{size:,} {things}": figures[size] for size in sorted(figures, reverse=True)}


PARTS = {
    part.__name__: part
    for part in (
        tunnels,
        lookup_bench.lookups,
        requests,
        decryption_bench.decryption,
        guard,
        overhead_bench.overhead,
        scale,
        lists_bench.lists,
        memory,
        held_body_bench.held_bodies,
        wire_bench.large_push,
        wire_bench.pgbench,
        sandbox,
        workspace_bench.large_workspace,
        checkpoint_bench.second_checkpoint,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the comparisons with peers, as SVG")
    parser.add_argument(
        "--against", type=Path, metavar="CHECKOUT", help="only time the guard's hook, beside another checkout's"
    )
    parser.add_argument("--rounds", type=int, default=201, help="of --against (default: %(default)s)")
    options = parser.parse_args()
    if options.against and (options.parts or options.chart):
        parser.error("--against takes no PART and no --chart")
    if options.against and not (options.against / ".venv" / "bin" / "safebox").exists():
        parser.error(f"{options.against} has no .venv/bin/safebox; run `make install` there")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    print("| Work | Measured | Result | Target | Met |\n|---|---|---|---|---|", flush=True)
    if options.against:
        print(hook_against(options.against, options.rounds))
        return
    compared = []
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory(prefix="sbx-bench-") as folder, ExitStack() as stack:
            for row in PARTS[name](Rig(Path(folder), stack)):
                print(row, flush=True)
                if {"Squid", "mitmproxy", "cc-safety-net"} & row.figures.keys():
                    title = f"{row.work} ({'more' if row.at_least else 'less'} is better)"
                    compared.append((title, {who: (v, f"{short(v)} {row.unit}") for who, v in row.figures.items()}))
    if options.chart:
        options.chart.write_text(chart(compared))


if __name__ == "__main__":
    main()
