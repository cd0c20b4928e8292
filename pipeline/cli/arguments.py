"""Each command's arguments."""

import argparse

from absl.flags import argparse_flags


def _dialect_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how the files are written").add_argument
    add("--separator", help="one character, `tab` or `^A` (default: sniffed)")
    add("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--columns", help="for files with no header: names with commas, or a file of names")
    add("--missing", action="append", help="text that means no value; may be repeated")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--no-quotes", dest="quoted", action="store_const", const=False, help='" is plain text')
    add("--escaped", action="store_const", const=True, help='a quote in a cell is written \\"')


def _cluster_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG")
    parser.add_argument("--image", required=True, help="the image built from the Dockerfile")
    parser.add_argument("--output", metavar="URI", help="an output folder that the tasks can reach")


def parser() -> argparse.ArgumentParser:
    root = argparse_flags.ArgumentParser(
        prog="fscd",
        description="Learn which feature fields earn their serving cost, and ship the pre-ranker.",
        inherited_absl_flags=None,
    )
    commands = root.add_subparsers(
        dest="command", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".")

    demo = command("demo", "simulate an ad log, then run on it")
    demo.add_argument("--output", metavar="DIR", default="fscd-demo", help="default: fscd-demo")

    init = command("init", "write a config to edit")
    init.add_argument(
        "data", metavar="DATA", nargs="?", help="the click log: a file, folder or glob"
    )
    init.add_argument(
        "--label",
        metavar="COLUMN",
        action="append",
        help="says whether a row was clicked; or COLUMN:grade, COLUMN:amount or 'COLUMN>=3'; "
        "may be repeated",
    )
    init.add_argument(
        "--candidates", metavar="LISTS", help="whole candidate lists, beside DATA or alone"
    )
    init.add_argument(
        "-o", dest="file", metavar="FILE", default="fscd.yaml", help="default: fscd.yaml"
    )
    init.add_argument("--force", action="store_true", help="replace FILE if it exists")
    init.add_argument(
        "--positive",
        metavar="[LABEL=]VALUE",
        action="append",
        help="the label of a click, where it is not 1, true or yes; may be repeated",
    )
    init.add_argument("--request", metavar="COLUMN", help="the request id, which tells user fields")
    init.add_argument("--item", metavar="COLUMN", help="the item id, which tells item fields")
    init.add_argument("--user", metavar="COLUMN", action="append", help="the user id, for GAUC")
    init.add_argument("--weight", metavar="COLUMN", help="how many impressions a row stands for")
    init.add_argument("--ranker-score", metavar="COLUMN", help="your ranker's logged score")
    init.add_argument(
        "--score",
        metavar="NAME=COLUMN",
        action="append",
        help="another model's logged score, to compare with; may be repeated",
    )
    init.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    _dialect_flags(init)

    run = command("run", "select fields, train the pre-ranker and push it")
    run.add_argument("config", metavar="CONFIG")
    run.add_argument("--output", metavar="DIR", help="default: fscd-output/<the config's name>")
    for local in (demo, run):
        local.add_argument(
            "--runner", choices=["tfx", "kfp"], help="default: tfx, if it is installed"
        )

    compare = command("compare", "train a pre-ranker for each of some budgets, and publish none")
    compare.add_argument("config", metavar="CONFIG")
    compare.add_argument(
        "budgets", metavar="BUDGET", nargs="+", help="such as 5%%, 15ms or top_k=12"
    )
    compare.add_argument("--output", metavar="DIR", help="as for `run`, whose steps it shares")

    score = command("score", "score rows with a model, in input order")
    score.add_argument("model", metavar="MODEL", help="a SavedModel, a run or a serving folder")
    score.add_argument("data", metavar="DATA", help="a file, folder or glob")
    score.add_argument("-o", dest="file", metavar="FILE", required=True, help=".csv or .parquet")
    _dialect_flags(score)

    push = command("push", "promote a reviewed run's model")
    push.add_argument("run", metavar="RUN", help="the run's output folder")
    push.add_argument("--to", metavar="DIR", required=True, help="the serving folder")

    rollback = command("rollback", "make an earlier version live, until the next push")
    rollback.add_argument("folder", metavar="DIR", help="the serving folder, or one model's in it")
    rollback.add_argument("--version", metavar="N", type=int, help="default: the previous one")

    refresh = command("refresh", "give the live model a new item catalogue, without retraining")
    refresh.add_argument("folder", metavar="DIR", help="the serving folder, or one model's in it")
    refresh.add_argument("items", metavar="ITEMS", help="a file, folder or glob")
    refresh.add_argument("--network", metavar="FILE:FUNCTION", help="`model.network`, if your own")
    for checked in (push, refresh):
        checked.add_argument(
            "--overrule",
            metavar="CHECK",
            action="append",
            default=[],
            help="go past a failed check",
        )
        checked.add_argument("--reason", metavar="WHY", default="", help="kept with the version")

    compile_ = command("compile", "write the Kubeflow pipeline")
    _cluster_flags(compile_)
    compile_.add_argument(
        "-o", dest="file", metavar="FILE", required=True, help="the YAML to write"
    )

    submit = command("submit", "start the pipeline on a Kubeflow server")
    _cluster_flags(submit)
    submit.add_argument("--host", metavar="URL", required=True)
    submit.add_argument("--namespace", help="your profile's, on a server with several users")
    submit.add_argument("--experiment", default="fscd", help="default: fscd")
    submit.add_argument("--cron", help="recur, such as '0 0 3 * * *' for 03:00 every day")
    return root
