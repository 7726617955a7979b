# Several pipelines share this file.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${{ pipeline.name }}
spec:
  selector:
    matchLabels: {app: "${{ pipeline.name }}"}
  template:
    metadata:
      labels: {app: "${{ pipeline.name }}"}
    spec:
      containers:
        - name: main
          image: registry.example.com/acme/${{ pipeline.name }}
