// Starts the API reference. Its validator badge would be fetched from another host.

SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", deepLinking: true, validatorUrl: null });
