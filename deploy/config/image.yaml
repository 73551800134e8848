# The image's configuration: the defaults, but listening on every interface, since nothing outside a
# container can reach its localhost. Start from this file, and mount yours at /etc/evalsieve/evalsieve.yaml.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}
admin: {endpoint: "0.0.0.0:8888"}
