ipam: {mode: kubernetes}
# Its certificates would differ in every render.
hubble: {enabled: false}
