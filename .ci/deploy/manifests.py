"""Checks the Kubernetes files against their schemas, and against the images and each other."""

from pathlib import Path

import jsonschema
import kubernetes_validate
import yaml
from dockerfile import stages

import earful

KUBERNETES_VERSION = "1.33"
RAY_METRICS_PORT = 8080  # KubeRay opens it in every pod


def closed(required, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": required.split(),
        "additionalProperties": False,
    }


# KubeRay publishes its schema in no package. These are the fields that we use of ray.io/v1, as its
# raycluster_types.go declares them. The templates are checked as Kubernetes' own.
_COUNT = {"type": "integer", "minimum": 0}
_GROUP = {"rayStartParams": {"additionalProperties": {"type": "string"}}, "template": {}}
_WORKERS = closed(
    "groupName minReplicas maxReplicas template", groupName={"type": "string"},
    replicas=_COUNT, minReplicas=_COUNT, maxReplicas=_COUNT, **_GROUP,
)  # fmt: skip
RAY_CLUSTER_SPEC = closed(
    "headGroupSpec",
    enableInTreeAutoscaling={"type": "boolean"},
    headGroupSpec=closed("template", **_GROUP),
    workerGroupSpecs={"type": "array", "items": _WORKERS},
)


def check_schema(resource):
    kubernetes_validate.validate(resource, KUBERNETES_VERSION, strict=True)


def check_image(image, target):
    """An image with no tag, or with `latest`, is pulled at every start."""
    assert target in stages(), f"the Dockerfile has no stage {target}"
    wanted = f"earful:{earful.__version__}-{target}".removesuffix("-cpu")
    assert image == wanted, f"{image} should be {wanted}"


def check_pod(template, target, claims, own_volumes=()):
    check_schema({"apiVersion": "v1", "kind": "PodTemplate", "template": template})
    pod = template["spec"]
    assert pod["securityContext"]["fsGroup"] == int(dict(stages()[target])["USER"])
    volumes = {volume["name"]: volume for volume in pod.get("volumes", ())}
    for volume in volumes.values():
        assert "emptyDir" in volume or volume["persistentVolumeClaim"]["claimName"] in claims
    for container in pod["containers"]:
        check_image(container["image"], target)
        assert {mount["name"] for mount in container["volumeMounts"]} <= {*volumes, *own_volumes}


def check_ray_cluster(resources):
    from ray.autoscaler._private.kuberay import autoscaling_config

    cluster, claims = resources["RayCluster"], [resources["PersistentVolumeClaim"]["metadata"]]
    assert cluster["apiVersion"] == "ray.io/v1"
    jsonschema.validate(spec := cluster["spec"], RAY_CLUSTER_SPEC)
    # Ray's autoscaler reads this resource too, and stops if it lacks something.
    cluster["metadata"]["namespace"] = "default"
    autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        check_pod(group["template"], "ray", [claim["name"] for claim in claims])
    head = spec["headGroupSpec"]["template"]["spec"]
    assert head["shareProcessNamespace"]
    variables = {each["name"]: each.get("value") for each in head["containers"][1]["env"]}
    ports = {
        int(variables["EARFUL_PORT"]),
        resources["Service"]["spec"]["ports"][0]["targetPort"],
        resources["NetworkPolicy"]["spec"]["ingress"][1]["ports"][0]["port"],
    }
    assert len(ports) == 1 and RAY_METRICS_PORT not in ports, f"the front end's port is {ports}"


def read(name):
    resources = {
        each["kind"]: each for each in yaml.safe_load_all(Path("deploy", name).read_text())
    }
    for kind in resources.keys() - {"RayCluster"}:
        check_schema(resources[kind])
    return resources


if __name__ == "__main__":
    stateful = read("kubernetes.yaml")["StatefulSet"]["spec"]
    own_volumes = [claim["metadata"]["name"] for claim in stateful["volumeClaimTemplates"]]
    check_pod(stateful["template"], "cpu", [], own_volumes)
    check_ray_cluster(read("kuberay.yaml"))
    for path, target in (("compose.yaml", "cpu"), ("deploy/compose.cuda.yaml", "cuda")):
        check_image(yaml.safe_load(Path(path).read_text())["services"]["earful"]["image"], target)
