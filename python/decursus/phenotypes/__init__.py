"""When did each patient have a condition?"""
