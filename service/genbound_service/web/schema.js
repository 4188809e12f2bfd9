// What a field's JSON Schema says that it takes.

export const variants = (schema) =>
  (schema.anyOf ?? [schema]).flatMap((each) => (each.anyOf ? variants(each) : each)).filter((each) => each.type !== "null");

export const variantOf = (schema, ...types) => variants(schema).find((each) => types.includes(each.type));

// "table", "dataset" (labelled rows, or a model), "matrix", "vector", "array", or undefined.
export function dataKind(schema) {
  const all = variants(schema);
  const reference = all.find((each) => /Reference$/.test(each.$ref))?.$ref;
  if (!reference) return undefined;
  if (!/ArrayReference$/.test(reference)) return /TableReference$/.test(reference) ? "table" : "dataset";
  return { array: "matrix", number: "vector" }[all.find((each) => each.items)?.items.type] ?? "array";
}

// Such as a penalty: nearly always one number, though a file may give one for each column.
export const takesNumber = (schema) => variants(schema).some((each) => [each.type].flat().includes("number"));

// The field, among `names`, that takes the user's examples.
export const fieldForFile = ({ schema: { properties }, main_fields, parameter_fields }, names = main_fields) =>
  main_fields.find((name) => names.includes(name) && dataKind(properties[name]) && !takesNumber(properties[name]) && !parameter_fields.includes(name));
