# kubectl create secret generic walferry --from-literal=POSTGRES_PASSWORD=... \
#   --from-literal=CLICKHOUSE_PASSWORD=... --from-literal=WALFERRY_TOKEN="$(openssl rand -hex 16)"
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - walferry.yaml
images:
  - name: walferry
    newName: registry.example.com/walferry
    newTag: 0.1.0
# The name gets a hash of the content, so a changed configuration rolls the pods.
configMapGenerator:
  - name: walferry
    files:
      - walferry.toml
