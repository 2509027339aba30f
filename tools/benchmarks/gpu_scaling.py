"""Times the data path alone on ever more of the host's cores, with and without a cache of decoded images."""

from contenders import RECIPES
from gpu_host import Host
from gpu_race import Contender, Race, bench
from gpu_report import Section

LEAST_LINEAR_SHARE = 0.85
CACHES = {"not cached": [], "cached": ['train.cache={stage="cache", after="decoder"}']}


def run(host: Host, section: Section) -> None:
    if host.threads == 1:
        section.skipped = True
        section.add("Skipped: there is only one core to use.")
        return
    section.add(
        "`flowrun bench` makes float32 batches on the CPU, confined to a core for each thread. Two threads share a "
        "physical core only once all of those are taken.",
        host.photos_text(),
    )
    counts = [*(2**power for power in range((host.threads - 1).bit_length())), host.threads]
    for recipe, title in RECIPES.items():
        for caching, settings in CACHES.items():
            contenders = [
                Contender(
                    f"{count} thread{'s' * (count > 1)}",
                    bench(host, f"bench_{recipe}", "cpu", count, [f"data={host.photos.root}", *settings]),
                    count,
                    LEAST_LINEAR_SHARE if count > 1 else None,
                )
                for count in counts
            ]
            Race(
                host,
                section,
                f"The {title} recipe, {caching}",
                contenders,
                "of linear",
                lambda contender, ratio: ratio / contender.cores,
                warm_up_samples=host.photos.count,  # which fills the cache
                turn_seconds=0.5,
                lead_in_seconds=0.05,
            ).run()
