# Whatever is not listed here is refused, in both directions.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: belay
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: belay}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {belay-api-client: "true"}}
      ports: [{port: api}]
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: metrics}]
  egress:
    # DNS, at any address. NodeLocal DNSCache and GKE's Cloud DNS answer from the node, which no
    # selector matches, and the cache's address differs between clusters.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # PostgreSQL, PgBouncer and Temporal, wherever they are. Add a "to" once you know.
    - ports: [{port: 5432}, {port: 6432}, {port: 7233}]
    # Model providers. Private ranges and the clouds' metadata services are left out.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
