// Two matrix products with any work on whole rows between them, from the parts of tile.cuh. A group takes a
// few rows through all three steps, so the scores and the weights never leave its shared memory.

// The left operand of the second product, which is on the chip already.
struct tg_resident_source {
  const char* data;
  int row_bytes;

  __device__ void fetch(char*, int) const {}
  __device__ const char* rows(const char*, int k) const { return data + k * kElementBytes; }
  __device__ int pitch() const { return row_bytes; }
};

// Adds the first product's bias and addend, which is where a mask is, to a group's scores.
template <class Scoring>
TG_FUNCTION void tg_add_terms(const tg_product& p, int batch, int first_row, tg_element* scores, int pitch) {
  constexpr int lanes = Scoring::threads / Scoring::rows;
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

// `weigh(scores, weights, first, end)` does the rows from `first` to `end`, counted through the whole batch,
// of two arrays whose rows are `pitch` elements apart. That covers a whole number of the mixing's stages.
template <class Scoring, class Mixing, tg_form FormOfQ, tg_form FormOfK, tg_form FormOfV, class Weigh>
TG_FUNCTION void tg_attend(const tg_product& first, const tg_product& second, int pitch, const Weigh& weigh) {
  static_assert(Scoring::stages * Scoring::stage_bytes <= kStagesBytes &&
                Mixing::stages * Mixing::stage_bytes <= kStagesBytes);
  extern __shared__ uint4 shared[];
  char* stages = (char*)shared;
  tg_element* scores = (tg_element*)(stages + kStagesBytes);
  tg_element* weights = scores + Scoring::rows * pitch;
  const int queries = first.rows, keys = first.columns;
  const uint down = (queries - 1) / Scoring::rows + 1;
  const int batch = TG_GROUP / down, first_row = TG_GROUP % down * Scoring::rows;
  for (int i = TG_THREAD; i < Scoring::rows * pitch * kElementBytes / kVectorBytes; i += Scoring::threads)
    ((uint4*)weights)[i] = {};
  tg_await();

  const auto q = tg_plain_source<Scoring, Scoring::rows, FormOfQ>(first, first.a, batch, first_row, queries);
  for (int key = 0; key < keys; key += Scoring::columns) {
    const auto k = tg_plain_source<Scoring, Scoring::columns, FormOfK>(first, first.b, batch, key, keys);
    const int rounds = ((int)first.depth - 1) / Scoring::depth + 1;
    tg_multiply<Scoring>(q, k, stages, 0, rounds).each([&](int row, int column, float sum) {
      column += key + Scoring::first_column();
      if (column < keys) scores[(Scoring::first_row() + row) * pitch + column] = tg_narrowed(sum);
    });
  }
  TG_SYNC();
  if (first.bias || first.addend.data)
    tg_add_terms<Scoring>(first, batch, first_row, scores, pitch);
  const int row = batch * queries + first_row;
  weigh((char*)(scores - row * pitch), (char*)(weights - row * pitch), row,
        row + min(Scoring::rows, queries - first_row));

  const tg_resident_source left{(const char*)weights, pitch * kElementBytes};
  tg_element* out = tg_matrix(second, second.out, batch);
  const int features = second.columns;
  for (int feature = 0; feature < features; feature += Mixing::columns) {
    const auto v = tg_plain_source<Mixing, Mixing::columns, FormOfV>(second, second.b, batch, feature, features);
    const int rounds = (keys - 1) / Mixing::depth + 1;
    tg_multiply<Mixing>(left, v, stages, 0, rounds).each([&](int row, int column, float sum) {
      row += first_row + Mixing::first_row();
      column += feature + Mixing::first_column();
      if (row < queries && column < features) out[row * (int)second.out.row + column] = tg_narrowed(sum);
    });
  }
}
