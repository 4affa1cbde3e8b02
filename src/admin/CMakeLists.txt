walferry_stage(admin walferry_check)
