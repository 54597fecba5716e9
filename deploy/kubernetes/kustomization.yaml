# docs/containers.md says how to make the Secret `bench`, and where the run directory ends up.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [harness.yaml, vehicles.yaml]
images:  # give each a newName in your own registry
  - {name: motorcade, newName: localhost/motorcade}
  - {name: motorcade-harness, newName: localhost/motorcade-harness}
configMapGenerator:
  - {name: mosquitto, files: [mosquitto.conf]}
  - {name: scenario, files: [scenario.toml]}
