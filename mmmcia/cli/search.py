"""``mmmcia index``, ``search``, ``list`` and ``remove``."""

from argparse import Namespace
from pathlib import Path

from mmmcia.apis.search import ENTRY_COLUMNS, RESULT_COLUMNS, index_crops, list_entries, search_crops
from mmmcia.cli.model import model_of
from mmmcia.cli.output import print_table
from mmmcia.cli.provenance import provenance
from mmmcia.cli.table import table_of
from mmmcia.datasets.readers.table import Table
from mmmcia.retrieval.entries import ImagePaths
from mmmcia.retrieval.gallery import remove_from_gallery
from mmmcia.utils.errors import InputError

_ENTRIES_PRINTED = 5000


def _source(args: Namespace) -> Table | Path:
    if args.input.suffix.lower() != ".npz":
        return table_of(args)
    if args.split or args.model:
        raise InputError(f"{args.input} is already embedded, so --split and --model do not apply")
    return args.input


def index(args: Namespace) -> None:
    count, changes = index_crops(_source(args), lambda: model_of(args), args.gallery, args.split)
    print(f"{args.gallery}: {count:,} crops indexed, {changes.size:,} in all")
    if changes.known:
        moved = f"; {changes.moved:,} of them have a new path" if changes.moved else ""
        print(f"{changes.known:,} were there already or came twice, and are stored once{moved}")
    if changes.replaced:
        images, sentences = zip(*changes.replaced, strict=True)
        shown = ImagePaths(".").portable(images, [False] * len(images))
        print_table("Replaced or reused", ("image", "change"), zip(shown, sentences, strict=True))


def search(args: Namespace) -> None:
    source, settings = _source(args), provenance(args)
    if not isinstance(source, Table):  # the model's options played no part
        settings = {name: settings[name] for name in ("input", "gallery", "top_k")}
    result = search_crops(
        source,
        lambda: model_of(args),
        args.gallery,
        split=args.split,
        top_k=args.top_k,
        out=args.out,
        report=args.report,
        provenance=settings,
    )
    if not args.out:
        print_table("Best first", RESULT_COLUMNS, result.rows("."))
    count, cut = len(result.queries.crops), result.gallery.cut
    if cut is None:
        print(f"{count:,} queries. This model has no fitted cut, so it cannot say 'no match'")
    else:
        unmatched = int((~result.found.matched.any(axis=1)).sum())
        print(f"{count:,} queries, {unmatched:,} with no match at the cut of {cut:.3f}")


def entries(args: Namespace) -> None:
    rows = list_entries(args.gallery, args.identity, args.out)
    if not args.out:
        print_table("In gallery order", ENTRY_COLUMNS, rows[:_ENTRIES_PRINTED])
        if len(rows) > _ENTRIES_PRINTED:
            print(f"These are the first {_ENTRIES_PRINTED:,}; --out saves them all")
    identities = {identity for _, identity, _ in rows} - {""}
    print(f"{args.gallery}: {len(rows):,} entries of {len(identities):,} identities")


def remove(args: Namespace) -> None:
    count = remove_from_gallery(args.gallery, identities=args.identity, images=args.files)
    print(f"{args.gallery}: {count:,} entries removed")
