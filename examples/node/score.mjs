// Scores raw rows with an exported model, and no Python:
//   node score.mjs model.onnx '[{"country": "JP", "price": 12.5, "interests": ["yoga", "pets"]}]'
import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";

const [path, json] = process.argv.slice(2);
const rows = JSON.parse(json);
const session = await ort.InferenceSession.create(await readFile(path));

function toText(value) {
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
    throw new Error(`${value} has lost digits. Write long ids as strings.`);
  }
  return Array.isArray(value) ? value.map(toText).join("|") : String(value ?? "");
}

function toNumber(value) {
  return (value ?? "") === "" ? NaN : Number(value);
}

function toTensor(values, type, length) {
  if (type === "string") return new ort.Tensor(type, values.map(toText));
  if (type === "float64") return new ort.Tensor(type, Float64Array.from(values, toNumber));
  const vectors = values.map((vector) => (vector?.length ? vector : Array(length).fill(NaN)));
  if (vectors.some((vector) => !Array.isArray(vector) || vector.length !== length)) {
    throw new Error(`Every vector must be an array of ${length} numbers, or null.`);
  }
  return new ort.Tensor(type, Float32Array.from(vectors.flat(), toNumber), [values.length, length]);
}

const feeds = {};
for (const { name, type, shape } of session.inputMetadata) {
  const column = name.replace(/^input_(?=(probability|states)$)/, "");
  const values = rows.map((row) => row[column]);
  feeds[name] = toTensor(values, type, shape[1]);
}
const { probability } = await session.run(feeds);
console.log(JSON.stringify([...probability.data]));
