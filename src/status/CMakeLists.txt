walferry_stage(status walferry_state)
