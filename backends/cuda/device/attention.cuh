// Two matmuls with any work on whole rows between them, from the parts of tile.cuh. A thread block takes a
// few rows through all three steps, so the scores and the weights never leave its shared memory.

// The left operand of the second matmul, which is on the chip already.
struct tg_resident_source {
  const char* data;
  int row_bytes;

  __device__ void fetch(char*, int) const {}
  __device__ const char* rows(const char*, int k) const { return data + k * kElementBytes; }
  __device__ int pitch() const { return row_bytes; }
};

// Adds the first matmul's bias and addend, which is where a mask is, to a thread block's scores.
template <class QueryKey>
TG_FUNCTION void tg_add_terms(const tg_matmul& p, int batch, int first_row, tg_element* scores, int pitch) {
  constexpr int lanes = QueryKey::threads / QueryKey::rows;
  const int row = TG_THREAD / lanes, keys = first_row + row < p.rows ? (int)p.columns : 0;
  const tg_element* addend = tg_matrix(p, p.addend, batch) + (first_row + row) * (int)p.addend.row;
#pragma unroll 4
  for (int key = TG_THREAD % lanes; key < keys; key += lanes) {
    const float term = (p.bias ? tg_widened(p.bias[key]) : 0) +
                       (p.addend.data ? tg_widened(addend[key]) : 0);
    scores[row * pitch + key] = tg_narrowed(tg_widened(scores[row * pitch + key]) + term);
  }
  TG_SYNC();
}

// `row_function(scores, weights, first, end)` does the rows from `first` to `end`, counted through the whole batch,
// of two arrays whose rows are `pitch` elements apart. That covers a whole number of the weight_value's stages.
template <class QueryKey, class WeightValue, tg_form FormOfQ, tg_form FormOfK, tg_form FormOfV, class RowFunction>
TG_FUNCTION void tg_attend(const tg_matmul& first, const tg_matmul& second, int pitch, const RowFunction& row_function) {
  static_assert(QueryKey::stages * QueryKey::stage_bytes <= kStagesBytes &&
                WeightValue::stages * WeightValue::stage_bytes <= kStagesBytes);
  extern __shared__ uint4 shared[];
  char* stages = (char*)shared;
  tg_element* scores = (tg_element*)(stages + kStagesBytes);
  tg_element* weights = scores + QueryKey::rows * pitch;
  const int queries = first.rows, keys = first.columns;
  const uint down = (queries - 1) / QueryKey::rows + 1;
  const int batch = TG_BLOCK / down, first_row = TG_BLOCK % down * QueryKey::rows;
  for (int i = TG_THREAD; i < QueryKey::rows * pitch * kElementBytes / kVectorBytes; i += QueryKey::threads)
    ((uint4*)weights)[i] = {};
  tg_await();

  const auto q = tg_plain_source<QueryKey, QueryKey::rows, FormOfQ>(first, first.a, batch, first_row, queries);
  for (int key = 0; key < keys; key += QueryKey::columns) {
    const auto k = tg_plain_source<QueryKey, QueryKey::columns, FormOfK>(first, first.b, batch, key, keys);
    const int rounds = ((int)first.depth - 1) / QueryKey::depth + 1;
    tg_multiply<QueryKey>(q, k, stages, 0, rounds).each([&](int row, int column, float sum) {
      column += key + QueryKey::first_column();
      if (column < keys) scores[(QueryKey::first_row() + row) * pitch + column] = tg_narrowed(sum);
    });
  }
  TG_SYNC();
  if (first.bias || first.addend.data)
    tg_add_terms<QueryKey>(first, batch, first_row, scores, pitch);
  const int row = batch * queries + first_row;
  row_function((char*)(scores - row * pitch), (char*)(weights - row * pitch), row,
        row + min(QueryKey::rows, queries - first_row));

  const tg_resident_source left{(const char*)weights, pitch * kElementBytes};
  tg_element* out = tg_matrix(second, second.out, batch);
  const int features = second.columns;
  for (int feature = 0; feature < features; feature += WeightValue::columns) {
    const auto v = tg_plain_source<WeightValue, WeightValue::columns, FormOfV>(second, second.b, batch, feature, features);
    const int rounds = (keys - 1) / WeightValue::depth + 1;
    tg_multiply<WeightValue>(left, v, stages, 0, rounds).each([&](int row, int column, float sum) {
      row += first_row + WeightValue::first_row();
      column += feature + WeightValue::first_column();
      if (row < queries && column < features) out[row * (int)second.out.row + column] = tg_narrowed(sum);
    });
  }
}
