# See docs/deploying.md, which also makes the two secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: onefold
labels:
  - pairs: { app.kubernetes.io/name: onefold }
    includeSelectors: true
images:
  - { name: onefold, newName: registry.example/onefold, newTag: 0.1.0 }
resources: [namespace.yaml, agent.yaml, transformer.yaml, subscriber.yaml, api.yaml]
patches:
  - path: pod.yaml
    target: { kind: Deployment }
# Its name follows its content, so a changed config restarts the services.
configMapGenerator:
  - name: onefold
    files: [onefold.toml]
