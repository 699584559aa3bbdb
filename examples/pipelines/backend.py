"""A backend with a stop button. It needs only the official Kubernetes client, and has no login of its own.

It starts the template in ../teams/, so a member's rights are enough.

python examples/pipelines/backend.py NAMESPACE 8000
curl localhost:8000/runs --data 'Which suppliers were late?'
curl localhost:8000/runs/NAME
curl localhost:8000/runs/NAME/stop --data 'the user closed the tab'
"""

import sys

from aiohttp import web
from kubernetes.aio import client, config

NAMESPACE, PORT = sys.argv[1], int(sys.argv[2])
RUNS = "curfew.dev", "v1alpha1", NAMESPACE, "agentruns"
AGENT = "import os, time; print('thinking about', os.environ['CURFEW_INPUT'], flush=True); time.sleep(240)"

API = web.AppKey("api", client.CustomObjectsApi)
routes = web.RouteTableDef()


@routes.post("/runs")
async def start(request):
    agent = {"image": "python:3.12-slim", "command": ["python", "-c", AGENT]}
    run = {
        "apiVersion": "curfew.dev/v1alpha1",
        "kind": "AgentRun",
        "metadata": {"generateName": "question-"},
        "spec": {
            "templateRef": {"kind": "ClusterAgentRunTemplate", "name": "standard"},
            "container": agent,
            "input": await request.text(),
            "budget": {"timeout": "5m", "gracePeriod": "2s", "costUSD": 0.5},
            "ttlAfterFinished": "24h",
        },
    }
    created = await request.app[API].create_namespaced_custom_object(*RUNS, run)
    return web.json_response({"name": created["metadata"]["name"]}, status=201)


@routes.get("/runs/{name}")
async def show(request):
    run = await request.app[API].get_namespaced_custom_object(*RUNS, request.match_info["name"])
    return web.json_response(run.get("status", {"phase": "Pending"}))


@routes.post("/runs/{name}/stop")
async def stop(request):
    patch = {"metadata": {"annotations": {"curfew.dev/stop": await request.text()}}}
    await request.app[API].patch_namespaced_custom_object(
        *RUNS, request.match_info["name"], patch, _content_type="application/merge-patch+json"
    )
    return web.Response(status=202)


@web.middleware
async def pass_on_refusals(request, handler):
    try:
        return await handler(request)
    except client.ApiException as error:
        return web.Response(status=error.status, text=error.reason)


async def connected(app):
    await config.load_config()
    async with client.ApiClient() as connection:
        app[API] = client.CustomObjectsApi(connection)
        yield


app = web.Application(middlewares=[pass_on_refusals], client_max_size=16 * 1024)
app.add_routes(routes)
app.cleanup_ctx.append(connected)
web.run_app(app, host="127.0.0.1", port=PORT)
