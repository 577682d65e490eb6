"""flarestack.v1's answers in the shapes that model.py gives."""

from collections import Counter

QUERY = "/flarestack.v1.QueryService/"
ADMIN = "/flarestack.v1.AdminService/"


def selection_json(selection, aggregation="SUM"):
    return {
        "type": selection.type,
        "selector": selection.selector,
        "fromNs": str(selection.from_ns),
        "toNs": str(selection.to_ns),
        "aggregation": f"AGGREGATION_{aggregation}",
        "focus": selection.focus,
        "ignore": selection.ignore,
        "hide": selection.hide,
    }


def ask(client, method, selection, aggregation="SUM", **fields):
    request = {"selection": selection_json(selection, aggregation)} | fields
    return client.rpc(QUERY + method, request).check().json()


def graph_stacks(graph):
    sums, path = Counter(), []
    for name, depth, own in zip(graph["name"], graph["depth"], graph["self"], strict=True):
        path[depth:] = [graph["names"][name]]
        sums[";".join(path[1:])] += int(own)
    return {stack: value for stack, value in sums.items() if value}


def series_cells(answer, group_by):
    cells = {}
    for series in answer.get("series", []):
        labels = {label["name"]: label["value"] for label in series.get("labels", [])}
        group = tuple(labels.get(name, "") for name in group_by)
        for part, key in (("total", "values"), ("self", "selfValues")):
            values = enumerate(map(int, series.get(key, [])))
            cells |= {(group, step, part): value for step, value in values if value}
    return cells


def series_steps(answer, selection):
    start, step = int(answer.get("startNs", 0)), int(answer["stepNs"])
    return [
        (max(start + k * step, selection.from_ns), min(start + (k + 1) * step, selection.to_ns))
        for k in range(answer["stepCount"])
    ]
