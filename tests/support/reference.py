from tests.support.gateway import eventually


def operations_of(document):
    return [(f"{method.upper()} {path}", it) for path, own in document["paths"].items() for method, it in own.items()]


def run_examples(gateway):
    """The reference's, each to the end of its job. Gives their replies by path."""
    replies = {}
    for route, operation in operations_of(gateway.http.get("/openapi.json").json()):
        if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            path = route.removeprefix("POST ")
            if "{video_id}" in path:
                path = path.format(video_id=replies["/v1/videos"].json()["id"])
            replies[path] = reply = gateway.http.post(path, json=body["example"])
            assert reply.status_code == 200, (path, reply.text)
            if "json" in reply.headers["content-type"] and (url := reply.json().get("events_url")):
                job = ended(gateway, url.partition("/events")[0])
                assert (job["status"], job.get("windows", {}).get("failed", 0)) == ("completed", 0), job
    return replies


def ended(gateway, url):
    return eventually(lambda: (job := gateway.http.get(url).json())["completed_at"] and job, 300)
