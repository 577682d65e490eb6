export async function awaits(callback) {
  await null;
  callback(); // after await
}
