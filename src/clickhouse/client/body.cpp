#include "clickhouse/client/body.h"

#include <zstd.h>

#include <new>

#include "base/error.h"

namespace walferry::clickhouse {
namespace {

class ZstdBody final : public Body {
 public:
  explicit ZstdBody(Body& plain) : plain_(&plain), out_(ZSTD_CStreamOutSize(), '\0') {
    if (!context_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
  }

  std::string_view next() override {
    ZSTD_outBuffer out{out_.data(), out_.size(), 0};
    while (out.pos == 0 && !finished_) {
      if (in_.pos == in_.size && !drained_) {
        const std::string_view piece = plain_->next();
        in_ = {piece.data(), piece.size(), 0};
        drained_ = piece.empty();
      }
      const std::size_t left =
          ZSTD_compressStream2(context_.get(), &out, &in_, drained_ ? ZSTD_e_end : ZSTD_e_continue);
      if (ZSTD_isError(left) != 0) {
        fail(Fault::kTransient, "cannot compress an insert: {}", ZSTD_getErrorName(left));
      }
      finished_ = drained_ && left == 0;
    }
    return {out_.data(), out.pos};
  }

 private:
  Body* plain_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  ZSTD_inBuffer in_{};
  std::string out_;
  bool drained_ = false;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Body> compress(Body& plain) {
  return std::make_unique<ZstdBody>(plain);
}

}  // namespace walferry::clickhouse
