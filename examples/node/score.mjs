// Scores raw rows with an exported model, and no Python:
//   node score.mjs model.onnx '[{"country": "JP", "price": 12.5, "interests": ["yoga", "pets"]}]'
import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";

const [path, json] = process.argv.slice(2);
const rows = JSON.parse(json);
const file = await readFile(path);
const session = await ort.InferenceSession.create(file);

// ONNX Runtime's JavaScript API gives no metadata, so it is read from the file. Protobuf writes
// the key, then the value's length in bytes of seven bits each, and then the value.
function readMetadata() {
  const key = "\n\x09deepcross\x12";
  let at = file.lastIndexOf(key) + key.length;
  let length = 0;
  for (let shift = 0, more = true; more; shift += 7, at += 1) {
    length |= (file[at] & 0x7f) << shift;
    more = file[at] >= 0x80;
  }
  return JSON.parse(file.toString("utf8", at, at + length));
}

function toText(value) {
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
    throw new Error(`${value} has lost digits. Write long ids as strings.`);
  }
  return String(value ?? "");
}

function toNumber(value) {
  return (value ?? "") === "" ? NaN : Number(value);
}

function toTensor(values, { type, shape: [, length] }, separator) {
  if (type === "string") {
    return new ort.Tensor(type, values.map((value) => [value].flat().map(toText).join(separator)));
  }
  if (type === "float64") return new ort.Tensor(type, Float64Array.from(values, toNumber));
  const vectors = values.map((vector) => (vector?.length ? vector : Array(length).fill(NaN)));
  if (vectors.some((vector) => !Array.isArray(vector) || vector.length !== length)) {
    throw new Error(`Every vector must be an array of ${length} numbers, or null.`);
  }
  return new ort.Tensor(type, Float32Array.from(vectors.flat(), toNumber), [values.length, length]);
}

// A file of the first format lists no outputs.
const { inputs, outputs = [{ name: "probability" }] } = readMetadata();
const feeds = {};
for (const { column, name, role, form } of inputs) {
  const tensor = session.inputMetadata.find((input) => input.name === name);
  const separator = (role === "multi" && form) || "|";
  feeds[name] = toTensor(rows.map((row) => row[column]), tensor, separator);
}
const results = await session.run(feeds);
const scores = outputs.map(({ name }) => [name, [...results[name].data]]);
// One output is printed as a list, and several as a list for each name.
console.log(JSON.stringify(scores.length === 1 ? scores[0][1] : Object.fromEntries(scores)));
