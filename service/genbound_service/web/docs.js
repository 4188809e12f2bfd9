SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  deepLinking: true,
  defaultModelsExpandDepth: -1,
  // The default sends the document's address to a validator on the internet.
  validatorUrl: null,
});
