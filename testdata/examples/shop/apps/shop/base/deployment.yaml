apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: api
          image: registry.example.com/shop/api # each release pins the tag and digest
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /version, port: http}
