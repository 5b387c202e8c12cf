"""What a door says of itself."""

from prometheus_client.parser import text_string_to_metric_families


def get(door, client, path):
    response = client.http.get(door.origin + path)
    assert response.status_code == 200, response.text
    return response


def apps(door, client=None):
    return {app["name"]: app for app in get(door, client or door, "/v1/status").json()["apps"]}


def states(door, client=None):
    return {name: app["state"] for name, app in apps(door, client).items()}


def output(door, client, app):
    return get(door, client, f"/v1/status/apps/{app}/output").json()["lines"]


def samples(door, client=None):
    families = text_string_to_metric_families(get(door, client or door, "/metrics").text)
    return [sample for family in families for sample in family.samples]


def metric(door, name, client=None):
    """Its values that are not zero, by their labels' values in the order of the labels' names."""
    found = [sample for sample in samples(door, client) if sample.name == f"fleetdoor_{name}" and sample.value]
    return {tuple(value for _, value in sorted(sample.labels.items())): sample.value for sample in found}
